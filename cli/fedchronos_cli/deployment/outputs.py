"""What a site leaves in its forecasts folder."""

import logging
from pathlib import Path

import numpy as np

from fedchronos.forecasting.base import AnyForecaster
from fedchronos.kinds import PRICES
from fedchronos.tables import write_csv
from fedchronos_cli.pages.board import write_board, write_empty_board
from fedchronos_cli.summaries import describe_forecasts
from fedchronos_client.stores.series import Holdings

log = logging.getLogger(__name__)


def write_site_outputs(folder: Path, holdings: Holdings, forecaster: AnyForecaster) -> None:
    board, table_file, prices = folder / "board.html", folder / "forecasts.csv", holdings.table
    if prices is None:
        table_file.unlink(missing_ok=True)
        if forecaster.kind is PRICES:
            write_empty_board(board, holdings.notices)
        return
    table = forecaster.forecast(prices, np.array([holdings.today])).table()
    if forecaster.kind is PRICES:
        write_board(prices, forecaster, holdings.today, board, holdings.notices)
    write_csv(table, table_file)
    log.info("%s", describe_forecasts(table, table_file))
