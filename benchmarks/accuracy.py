"""Accuracy of each ingredient and of the peers, with what federation adds and what privacy costs.

python benchmarks/accuracy.py episodes --out RESULTS    the shipped prior on the five episodes
python benchmarks/accuracy.py archive --out RESULTS     priors and federations drawn from the archive

Scores are kept in RESULTS, so a second call computes only what is missing.
"""

import argparse
import dataclasses
import multiprocessing
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import fedchronos
from fedchronos_common.forecasting.factory import open_forecaster
from fedchronos_common.forecasting.forecaster import Forecaster
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.tasks.prices.recipes import Anchored
from fedchronos_common.tasks.prices.task import PRICES
from federations import PRIOR_YEARS, WITHHELD, Federation, archive_trial, episodes, series_scores
from peers import PEERS, peer_forecasts
from processes import data_folder

INGREDIENTS = ("head, no seasonal curves", "head", "head + backbone", "head + starter", "prior")
TRAINED = {
    "default": {},
    "epsilon 1": {"epsilon": 1},
    "epsilon 50": {"epsilon": 50},
    "no privacy": {"epsilon": None},
    "local only": {"epsilon": None},
}
CONTRASTS = (("default", "prior"), ("default", "local only"), ("default", "no privacy"), ("default", "epsilon 50"))
RATIOS = ["rel_mae", "rel_mae_14d", "rel_pinball"]


def with_ingredients(method: str, prior: Path) -> Forecaster:
    forecaster = open_forecaster(prior)
    stage, whole = INGREDIENTS.index(method), forecaster.prior
    if stage < 1:
        whole = dataclasses.replace(whole, card=whole.card.but(seasons={}))
    if stage == 2:
        whole = dataclasses.replace(whole, initial_adapter=whole.card.layout.fresh(0))
    forecaster = dataclasses.replace(forecaster, prior=whole)
    recipe = forecaster.recipe
    assert isinstance(recipe, Anchored)
    if stage < 2:
        recipe.share.zero_()
    if stage < 4:
        recipe.replay, recipe.flagged_width = None, 1
    return forecaster


def forecasts(method: str, federation: Federation, prior: Path, seed: int) -> Iterator[Forecasts]:
    if method in PEERS:
        yield peer_forecasts(method, federation)
    elif method in INGREDIENTS:
        yield with_ingredients(method, prior).forecast(federation.prices, federation.origins)
    else:
        for prices in PRICES.split_sites(federation.prices).values() if method == "local only" else [federation.prices]:
            with tempfile.TemporaryDirectory() as scratch:
                fedchronos.train(prices, scratch, until=federation.until, prior=prior, seed=seed, **TRAINED[method])
                yield open_forecaster(Path(scratch)).forecast(prices, federation.origins)


def score(method: str, federation: Federation, prior: Path, seed: int, out: Path) -> pd.DataFrame:
    path = out / f"{federation.name} {method} {seed}.csv"
    if not path.exists():
        series_scores(list(forecasts(method, federation, prior, seed))).to_csv(path, index=False)
        print("scored", path.stem, flush=True)
    return pd.read_csv(path).assign(method=method, federation=federation.name, group=federation.group, seed=seed)


def archive_federations(year: int, withheld: str, out: Path) -> list[tuple[Federation, Path]]:
    public, federations = archive_trial(fedchronos.prepare(data_folder() / "public_archive.parquet"), year, withheld)
    prior = out / f"prior-{year}-{withheld}"
    if not prior.exists():
        fedchronos.pretrain(public, prior)
    return [(federation, prior) for federation in federations]


def print_tables(scores: pd.DataFrame) -> None:
    groups = scores.assign(covered=scores["coverage_80"] * scores["days"]).groupby(
        ["method", "group", "federation"], sort=False
    )
    each = groups[RATIOS].mean().assign(coverage_80=groups["covered"].sum() / groups["days"].sum())
    table = (
        each.groupby("method", sort=False).mean().join(each["rel_mae"].groupby(["method", "group"]).mean().unstack())
    )
    table = np.exp(table).assign(coverage_80=table["coverage_80"])
    print(table.round(3).to_string(), np.exp(each["rel_mae"].unstack("method")).round(3).to_string(), sep="\n\n")
    print("\nChange in error, in per cent, with a 95% bootstrap interval over federations:")
    generator, errors = np.random.default_rng(0), each["rel_mae"].unstack("method")
    for method, other in (pair for pair in CONTRASTS if set(pair) <= set(errors.columns)):
        change = (errors[method] - errors[other]).dropna()
        for group, part in [("all", change), *change.groupby("group")]:
            low, high = 100 * np.expm1(np.quantile(generator.choice(part, (10_000, len(part))).mean(1), [0.025, 0.975]))
            mean, worst = 100 * np.expm1([part.mean(), part.max()])
            figures = f"{mean:+.1f} [{low:+.1f}, {high:+.1f}], worst {worst:+.1f}"
            print(f"  {method} against {other}, {group} ({len(part)}): {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=("episodes", "archive"))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--methods", nargs="+", choices=[*PEERS, *INGREDIENTS, *TRAINED], default=[*PEERS, *INGREDIENTS, *TRAINED]
    )
    parser.add_argument("--runs", type=int, default=3, help="of each method that trains")
    parser.add_argument("--workers", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with multiprocessing.get_context("spawn").Pool(args.workers, torch.set_num_threads, [1]) as pool:
        if args.suite == "episodes":
            cases = [(federation, PRICES.shipped_prior) for federation in episodes()]
        else:
            trials = [(year, withheld, args.out) for year in PRIOR_YEARS for withheld in WITHHELD]
            cases = [case for trial in pool.starmap(archive_federations, trials, 1) for case in trial]
        jobs = [
            (method, *case, seed, args.out)
            for method in args.methods
            for case in cases
            for seed in range(args.runs if method in TRAINED else 1)
        ]
        print_tables(pd.concat(pool.starmap(score, jobs, 1)))


if __name__ == "__main__":
    main()
