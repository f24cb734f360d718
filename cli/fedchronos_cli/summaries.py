"""What the commands print."""

import json
import math
from pathlib import Path

import pandas as pd

from fedchronos.evaluation import METRICS, Backtest, naive_prefix
from fedchronos.kinds import LOADS, PRICES
from fedchronos.privacy.accounting import epsilon_against_other_data, release_cost
from fedchronos.runs import RunRecord


def rounded_up(epsilon: float) -> str:
    return f"{math.ceil(epsilon * 1000) / 1000:g}"


def describe_privacy(record: RunRecord) -> str:
    spent = record.privacy
    if spent is None:
        return "No privacy: the server saw each site's adapter."
    total = f"epsilon {rounded_up(spent.epsilon)} at delta {spent.delta:g} over {spent.releases} releases"
    if spent.mechanism == "paper":
        return f"The paper's noise: epsilon {spent.epsilon_per_round:g} a round, which composes to {total}."
    swapped = epsilon_against_other_data(spent.releases * release_cost(spent.noise_multiplier), delta=spent.delta)
    return (
        f"Privacy spent: {total}, of the {record.settings.epsilon:g} allowed. That compares a site's data with none; "
        f"against other data in their place, epsilon is {rounded_up(swapped)}."
    )


def describe_run(record: RunRecord, folder: Path) -> str:
    kept = f"the adapter of round {record.adapter_round}" if record.adapter_round else "the prior's adapter, unchanged"
    return f"Finished: {record.finished}. {folder} has {kept}.\n{describe_privacy(record)}"


def describe_forecasts(table: pd.DataFrame, path: Path) -> str:
    kind = LOADS if LOADS.time in table else PRICES
    cases = table[table[kind.time] == table["origin"] + pd.Timedelta(1, kind.step)]
    methods = ", ".join(f"{count:,} {method}" for method, count in cases["method"].value_counts().items())
    flags = ", ".join(
        f"{count:,} {flag}" for flag, count in cases["flags"].str.split().explode().value_counts().items()
    )
    return f"Wrote {len(cases):,} forecasts to {path} ({methods})." + (f" Flagged: {flags}." if flags else "")


def describe_score(backtest: Backtest) -> str:
    origins, overall = backtest.origins, backtest.overall
    when = f"{len(origins)} origins from {origins[0]} to {origins[-1]}" if origins[1:] else f"the origin {origins[0]}"
    if math.isnan(overall["rel_mae"]):
        return f"At {when}, every reading was zero, so no relative error can be given."
    return (
        f"At {when}, the error is {overall['rel_mae']:.3f} of the {backtest.kind.naive}'s, "
        f"and the 80% band held {overall['coverage_80']:.0%} of the {backtest.kind.report}s."
    )


def describe_backtest(backtest: Backtest) -> str:
    overall, kind, naive = backtest.overall, backtest.kind, naive_prefix(backtest.kind)
    both = {
        "FedChronos": [overall[name] for name in METRICS],
        kind.naive: [overall[naive + name] for name in METRICS],
    }
    relative = "cv_rmse" if kind is LOADS else "mape"
    shown = [kind.steps, "mae", f"{naive}mae", "rel_mae", relative, naive + relative, "coverage_80"]
    tables = [
        pd.DataFrame(both, METRICS).T.reset_index(names=""),
        backtest.by_horizon[["horizon", *shown]],
        *([backtest.by_site[["site", *shown, "share_under_0.3"]]] if kind is LOADS else []),
        backtest.by_series[[*kind.names[-2:], *shown]],
    ]
    headline = describe_score(backtest)
    return "\n\n".join([headline, *(table.to_string(index=False, float_format="{:.3f}".format) for table in tables)])


def backtest_json(backtest: Backtest) -> str:
    names = ["by_horizon", *(["by_site"] if backtest.kind is LOADS else []), "by_series"]
    parts = {name: json.loads(getattr(backtest, name).to_json(orient="records")) for name in names}
    overall = {name: None if math.isnan(value) else value for name, value in backtest.overall.items()}
    return json.dumps(overall | {"origins": backtest.origins} | parts, indent=2)


def describe_comparison(summary: pd.DataFrame) -> str:
    if "shots" not in summary:
        shown = ["method", "seeds", "whole_run_epsilon", "mae", "rmse", "mape", "mape_low", "mape_high", "rel_mae"]
        return summary[shown].to_string(index=False, float_format="{:.2f}".format, na_rep="")
    overall = summary[summary["site"] == "all"]
    wide = overall.pivot_table("cv_rmse", ["shots", "share", "method"], "horizon", sort=False)
    return "CV-RMSE, by hours ahead:\n" + wide.reset_index().to_string(index=False, float_format="{:.3f}".format)
