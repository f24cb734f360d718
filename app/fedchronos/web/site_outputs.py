"""What a site leaves in its forecasts folder."""

import logging
from pathlib import Path

import numpy as np

from fedchronos.web.board import write_board, write_empty_board
from fedchronos.web.wording import describe_forecasts
from fedchronos_client.stores.series import Holdings
from fedchronos_common.data.tables import write_csv
from fedchronos_common.forecasting.forecaster import Forecaster

log = logging.getLogger(__name__)


def write_site_outputs(folder: Path, holdings: Holdings, forecaster: Forecaster) -> None:
    board, table_file, prices = folder / "board.html", folder / "forecasts.csv", holdings.table
    if prices is None:
        table_file.unlink(missing_ok=True)
        if forecaster.task.has_board:
            write_empty_board(board, holdings.notices)
        return
    table = forecaster.forecast(prices, np.array([holdings.today])).table()
    if forecaster.task.has_board:
        write_board(prices, forecaster, holdings.today, board, holdings.notices)
    write_csv(table, table_file)
    log.info("%s", describe_forecasts(table, table_file))
