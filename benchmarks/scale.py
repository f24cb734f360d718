"""Time, memory and accuracy against the number of sites, which are the top markets of onion_2023_2025.parquet.

python benchmarks/scale.py time [--sites 15 150 1050] [any option of train]
python benchmarks/scale.py accuracy [--sites 15 150 1050] [--repeats 3] [--score-all] [--device D] [settings of a run]

`time` runs the whole command. `accuracy` trains up to --until at epsilon 5, and scores the same markets each time, from
weekly origins after it. Its ratios are to repeating the last price: geometric means over markets, lower is better.
"""

import argparse
import json
import math
import tempfile
from datetime import date
from pathlib import Path

from fedchronos.cli.run_options import add_run_arguments, run_choices
from fedchronos_common.tasks.prices.task import PRICES
from processes import FEDCHRONOS, data_folder, timed

FILE = "onion_2023_2025.parquet"
CUT_OFF, ORIGIN_DAYS = date(2025, 2, 20), range(0, 43, 7)
RATIOS = ["rel_mae", "rel_mae_14d", "rel_pinball"]


def time_training(file: Path, sites: int, options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cost = timed(*FEDCHRONOS, "train", file, "--top", sites, "--out", folder, *options)
        record = json.loads(Path(folder, "run.json").read_text())
    trained = len(record["sites"])
    print(
        f"{trained:5} sites, {record['rounds_done']} rounds: {cost.seconds:6.1f} s "
        f"({cost.seconds / trained:.3f} a site), peak {cost.megabytes:.0f} MB",
        flush=True,
    )


def measure_accuracy(file: Path, args: argparse.Namespace) -> None:
    # Imported here, because a timed process would inherit this one's peak memory.
    import fedchronos
    from fedchronos.reading import select
    from fedchronos_common.forecasting.factory import open_forecaster
    from federations import SITES, series_scores

    choices = {"until": CUT_OFF, "seed": 0} | run_choices(args)
    prices, origins = fedchronos.prepare(file), PRICES.step_numbers(choices["until"]) + list(ORIGIN_DAYS)
    past = PRICES.up_to(prices, choices["until"])  # later days must not choose the markets either
    judges = {f"top {SITES}": prices.merge(select(past, top=SITES)[["state", "market"]].drop_duplicates())}
    if args.score_all:
        judges["all"] = prices

    def score(label: str, run: Path | None) -> None:
        forecaster = open_forecaster(run or PRICES.shipped_prior, device=args.device)
        for name, table in judges.items():
            scores = series_scores([forecaster.forecast(table, origins)])
            figures = ", ".join(f"{ratio} {math.exp(scores[ratio].mean()):.4f}" for ratio in RATIOS)
            print(f"{label:38} on {name} ({len(scores)} scored): {figures}", flush=True)

    score("prior alone", None)
    for repeat in range(args.repeats):  # outermost, so that a measurement that is cut short covers every size
        for sites in args.sites:
            with tempfile.TemporaryDirectory() as folder:
                settings = choices | {"seed": choices["seed"] + repeat}
                record = fedchronos.train(select(past, top=sites), folder, device=args.device, **settings)
                spent = f"epsilon {record.privacy.epsilon:.2f}" if record.privacy else "no privacy"
                score(f"{len(record.sites):4} sites, {spent}, repeat {repeat + 1}", Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    timing, accuracy = (modes.add_parser(name, allow_abbrev=False) for name in ("time", "accuracy"))
    for mode in (timing, accuracy):
        mode.add_argument("--sites", type=int, nargs="+", default=[15, 150, 1050])
    accuracy.add_argument("--repeats", type=int, default=3)
    accuracy.add_argument("--score-all", action="store_true", help="score every market of the file too")
    accuracy.add_argument("--device", default="auto")
    add_run_arguments(accuracy, until=f"the last day to train on (default: {CUT_OFF})")
    args, options = parser.parse_known_args()
    file = data_folder() / FILE
    if args.mode == "accuracy":
        measure_accuracy(file, parser.parse_args())
    else:
        for sites in args.sites:
            time_training(file, sites, options)


if __name__ == "__main__":
    main()
