"""The price board: a market's forecasts in plain words, for a phone without a network."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedchronos.web.charts import plot_chart
from fedchronos.web.rendering import write_page
from fedchronos_common.evaluation.backtest import scored_days
from fedchronos_common.evaluation.plots import plot
from fedchronos_common.forecasting.forecaster import Forecaster
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.quantiles import HIGH, LOW, MEDIAN
from fedchronos_common.tasks.prices.prediction import THIN_OBSERVATIONS

DAYS_AHEAD = (7, 14, 30, 60)
PAST_ORIGINS, PAST_STRIDE = 12, 32
SAME_ERROR = 0.02
WARNINGS = {
    "stale": "The last price is old, so this is less sure than usual.",
    "jump": "The price has just jumped more than threefold, so this is less sure than usual. Please check it.",
    "thin": "There are few past prices, so this is less sure than usual.",
    "suspect-price": "The last price is very far from those before it, and was set aside. Please check it.",
}


def money(price: float) -> str:
    """Group digits the Indian way: 1,23,456."""
    if price < 100:
        return f"{price:.3g}" if price < 0.1 else f"{price:.2f}"
    return re.sub(r"(\d)(?=(\d\d)*\d{3}$)", r"\1,", f"{price:.0f}")


def _track_records(prices: pd.DataFrame, forecaster: Forecaster, origin: int) -> dict[int, str]:
    """Say for each series how its forecasts of the last year fared, made as they would have been on the day."""
    origins = origin - PAST_STRIDE * np.arange(1, PAST_ORIGINS + 1)
    origins = origins[
        (origins >= forecaster.prior_saw_until(prices)) & (origins.astype("datetime64[D]") >= prices["date"].min())
    ]
    if not len(origins):
        return {}
    days = scored_days(forecaster.forecast(prices, origins, max(DAYS_AHEAD)))
    records = {}
    for series, rows in days.groupby("series"):
        ours, unchanged = (rows[column].mean() for column in ("error", "naive_error"))
        gain = (unchanged - ours) / max(unchanged, rows["size"].mean() / 1000)
        verdict = "about as good as" if abs(gain) < SAME_ERROR else "better than" if gain > 0 else "worse than"
        covered = round(10 * rows["covered"].mean())
        if len(rows) >= THIN_OBSERVATIONS:
            records[int(series)] = (
                f"Past forecasts here were {verdict} guessing “no change”: off by {money(ours)} on average, against "
                f"{money(unchanged)}. The price stayed in the likely range on {covered} days in 10."
            )
    return records


def _card(forecasts: Forecasts, case: int, today: date, records: dict[int, str]) -> dict[str, Any]:
    panel, observation = forecasts.line, forecasts.observation[case]
    names = panel.series.iloc[panel.owner[observation]]
    return {
        "market": ", ".join(filter(None, (names["market"], names["state"]))),
        "commodity": names["commodity"],
        "unit": names["unit"].replace("/", " per "),
        "last_price": money(panel.value[observation]),
        "last_date": panel.time[observation].astype("datetime64[D]").item(),
        "outlook": [
            (days, today + timedelta(days), *map(money, forecasts.quantiles[case, days - 1, [LOW, MEDIAN, HIGH]]))
            for days in DAYS_AHEAD
        ],
        "chart": plot_chart(plot(forecasts, case), today),
        "warnings": [WARNINGS[flag] for flag in forecasts.flags[case].split()],
        "record": records.get(
            int(panel.owner[observation]), "There are too few past prices to say how good these forecasts are."
        ),
    }


def write_board(
    prices: pd.DataFrame, forecaster: Forecaster, origin: int, path: Path, notices: Sequence[str] = ()
) -> None:
    today = np.datetime64(int(origin), "D").item()
    prices = prices[prices["date"] <= pd.Timestamp(today)]
    forecasts = forecaster.forecast(prices, np.array([origin]), max(DAYS_AHEAD))
    records = _track_records(prices, forecaster, origin)
    cards = [_card(forecasts, case, today, records) for case in range(len(forecasts.observation))]
    markets = {market: list(own) for market, own in groupby(cards, lambda card: card["market"])}
    write_page(
        "board.html",
        path,
        markets=markets,
        today=today,
        notices=notices,
        note=forecaster.task.simulation_notice(prices),
    )


def write_empty_board(path: Path, notices: Sequence[str]) -> None:
    notices = [*notices, "There are no prices yet."]
    write_page("board.html", path, markets={}, today=date.today(), notices=notices, note="")
