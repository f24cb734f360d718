"""What a site leaves in its forecasts folder."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from fedchronos.forecasting.base import AnyForecaster
from fedchronos.kinds import PRICES
from fedchronos.tables import write_csv
from fedchronos.timeline import span
from fedchronos_cli.pages.board import write_board
from fedchronos_cli.summaries import describe_forecasts

log = logging.getLogger(__name__)


def write_site_outputs(folder: Path, prices: pd.DataFrame, forecaster: AnyForecaster) -> None:
    origins = np.array(span(prices)[1:])
    table = forecaster.forecast(prices, origins).table()
    if forecaster.kind is PRICES:
        write_board(prices, forecaster, origins[0], folder / "board.html")
    write_csv(table, folder / "forecasts.csv")
    log.info("%s", describe_forecasts(table, folder / "forecasts.csv"))
