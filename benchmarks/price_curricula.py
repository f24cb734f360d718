"""Does a curriculum, or do simulated mandis, make a better prior for prices? Judged on the archive's held-back years.

python benchmarks/price_curricula.py [--seeds N] [--workers N]
"""

import argparse
import multiprocessing
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import fedchronos
from fedchronos.simulated import simulate_prices
from fedchronos_common.forecasting.factory import open_forecaster
from federations import PRIOR_YEARS, archive_trial, series_scores
from processes import data_folder

SHIPPED = "archive alone"
VARIANTS = {SHIPPED: "none", "with simulated": "none", "plain": "plain", "contrastive": "contrastive"}
SIMULATED_WORLDS = 8  # the markets of one simulation share their shocks


def trial(variant: str, year: int, seed: int) -> pd.DataFrame:
    public, federations = archive_trial(fedchronos.prepare(data_folder() / "public_archive.parquet"), year, "crops")
    worlds = [simulate_prices(years=8, seed=world) for world in range(SIMULATED_WORLDS)]
    simulated = pd.concat(prices.assign(market=f"{world} " + prices["market"]) for world, prices in enumerate(worlds))
    with tempfile.TemporaryDirectory() as folder:
        made_up = None if variant == SHIPPED else simulated
        card = fedchronos.pretrain(public, folder, simulated=made_up, curriculum=VARIANTS[variant], seed=seed)
        forecaster = open_forecaster(Path(folder))
    errors = {
        one.name: series_scores([forecaster.forecast(one.prices, one.origins)])["rel_mae"].mean() for one in federations
    }
    correlation = card.built_with.get("encoder_rank_correlation", "")
    print(variant, year, seed, f"{np.exp(np.mean(list(errors.values()))):.4f}", correlation, flush=True)
    return pd.DataFrame({"variant": variant, "federation": list(errors), "error": list(errors.values())})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(args.workers, torch.set_num_threads, [1]) as pool:
        scores = pd.concat(pool.starmap(trial, product(VARIANTS, PRIOR_YEARS, range(args.seeds)), 1))
    errors, generator = scores.pivot_table("error", "federation", "variant"), np.random.default_rng(0)
    for variant in VARIANTS:
        change = errors[variant] - errors[SHIPPED]
        low, high = 100 * np.expm1(np.quantile(generator.choice(change, (10_000, len(change))).mean(1), [0.025, 0.975]))
        figures = f"{100 * np.expm1(change.mean()):+.2f}% [{low:+.2f}, {high:+.2f}] over {len(change)} federations"
        print(f"{variant}: {np.exp(errors[variant].mean()):.4f} of the last price's MAE; {figures}")


if __name__ == "__main__":
    main()
