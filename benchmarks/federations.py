"""The federations that accuracy is measured on, and how a forecast of them is scored."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

import fedchronos
from fedchronos_common.evaluation.backtest import scored_days
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.tasks.prices.task import PRICES
from processes import data_folder

SITES = 15
VEGETABLES = ["Onion", "Potato"]
WITHHELD = {
    "crops": ["Arhar/Tur", "Bajra", "Banana", "Dry Chillies", "Garlic", "Soyabean", "Wheat"],
    "onion": ["Onion"],
    "potato": ["Potato"],
}
PRIOR_YEARS = (2011, 2013, 2015)


@dataclass(frozen=True)
class Federation:
    name: str
    group: str
    prices: pd.DataFrame
    until: pd.Timestamp
    origins: np.ndarray  # day numbers
    prior_until: str | None = None  # the last day that a prior which is scored on it may have seen


def episode_names() -> list[str]:
    return list(json.loads((data_folder() / "episodes" / "episodes.json").read_text()))


def episode(name: str) -> Federation:
    folder = data_folder() / "episodes"
    terms = json.loads((folder / "episodes.json").read_text())[name]
    prices, origins = fedchronos.prepare(folder / f"{name}.parquet"), PRICES.step_numbers(terms["origins"])
    return Federation(name, "episode", prices, pd.Timestamp(terms["train_until"]), origins, terms["prior_until"])


def _draw(archive: pd.DataFrame, name: str, group: str, commodities: list[str], until: pd.Timestamp) -> Federation:
    """Take the markets with the best-covered series around ``until``, each commodity in turn."""
    year = pd.Timedelta(days=365)
    rows = archive[archive["commodity"].isin(commodities) & (archive["date"] <= until + year)]
    counts = rows[rows["date"] > until - 2 * year].groupby(["state", "market", "commodity"]).size().rename("days")
    series = counts[counts > 250].reset_index().sort_values("days", ascending=False, kind="stable")
    series = series.assign(turn=series.groupby("commodity").cumcount()).sort_values("turn", kind="stable")
    markets = series[["state", "market"]].drop_duplicates().head(SITES)
    prices = rows.merge(series.merge(markets)[["state", "market", "commodity"]])
    return Federation(f"{name}-{until.year}", group, prices, until, PRICES.step_numbers(until) + np.arange(0, 301, 21))


def archive_trial(archive: pd.DataFrame, year: int, withheld: str) -> tuple[pd.DataFrame, list[Federation]]:
    """Return the prices for a prior that ends with ``year``, and later federations whose markets it never saw."""
    known = [name for name in archive["commodity"].unique() if name not in [*WITHHELD[withheld], *VEGETABLES, "Tomato"]]
    federations = []
    for until in (pd.Timestamp(year + 1, 4, 30), pd.Timestamp(year + 2, 1, 1)):
        federations.append(_draw(archive, f"new-{withheld}", "withheld", WITHHELD[withheld], until))
        if withheld == "crops":
            vegetables = _draw(archive, "vegetables", "known", VEGETABLES, until)
            recent = vegetables.prices[vegetables.prices["date"] > until - pd.Timedelta(days=600)]
            short = Federation(f"short-{until.year}", "short", recent, until, vegetables.origins)
            federations += [vegetables, _draw(archive, "crops", "known", known, until), short]
    seen = archive["market"].isin(pd.concat([federation.prices["market"] for federation in federations]))
    public = archive[~seen & ~archive["commodity"].isin(WITHHELD[withheld]) & (archive["date"].dt.year <= year)]
    return public, federations


def series_scores(forecasts: list[Forecasts], origins: np.ndarray | None = None) -> pd.DataFrame:
    """Return each series' log ratios to the last price, with a rupee added to keep flat series finite."""
    tables = []
    for part in forecasts:
        days = scored_days(part)
        days = days if origins is None else days[days["origin"].isin(origins)]
        everything, soon = (rows.groupby("series").mean() for rows in (days, days[days["ahead"] <= 14]))
        scores = {
            name: np.log((means[column] + 1) / (means["naive_error"] + 1))
            for name, means, column in (
                ("rel_mae", everything, "error"),
                ("rel_mae_14d", soon, "error"),
                ("rel_pinball", everything, "pinball"),
            )
        }
        scores |= {"coverage_80": everything["covered"], "days": days.groupby("series").size()}
        tables.append(part.line.series[["market", "commodity"]].join(pd.DataFrame(scores), how="inner"))
    return pd.concat(tables, ignore_index=True)
