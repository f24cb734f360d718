"""Run a paper's study on your files: FedChronos on prices, or contrastive curriculum learning on loads."""

import argparse
from pathlib import Path
from typing import Any

import fedchronos
from fedchronos.cli.inputs import add_input_arguments, add_selection_arguments, read_further, read_selected
from fedchronos.cli.options import add_model_arguments, add_simulated_argument, given
from fedchronos.experiments.loads.catalogue import METHODS as LOAD_METHODS
from fedchronos.experiments.prices.catalogue import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder, or one to resume")
    parser.add_argument("--preset", choices=("paper",), help="the paper's preprocessing, model and long schedule")
    parser.add_argument("--seeds", type=int, metavar="N", help="runs of each method (default: 3)")
    parser.add_argument(
        "--methods",
        nargs="+",
        metavar="METHOD",
        help=f"for prices: {', '.join(METHODS)}; for loads: {', '.join(LOAD_METHODS)}",
    )
    parser.add_argument(
        "--estimate", action="store_true", default=None, dest="estimate_only", help="only say how long it would take"
    )
    schedule = parser.add_argument_group("the schedule of the paper's methods")
    for name in ("rounds", "local-steps", "batch-size", "context"):
        schedule.add_argument(f"--{name}", type=int, metavar="N")
    loads = parser.add_argument_group("the study of loads")
    add_simulated_argument(loads)
    loads.add_argument(
        "--test",
        nargs="+",
        action="extend",
        type=Path,
        metavar="FILE",
        help="the buildings to score on (default: hold every fourth back)",
    )
    loads.add_argument("--steps", type=int, metavar="N", help="of each training (default: 1000)")
    loads.add_argument(
        "--shares", nargs="+", type=float, metavar="S", help="of the training buildings (default: 0.1 0.25 0.5 1)"
    )
    add_model_arguments(parser)
    add_selection_arguments(parser)


def run(args: argparse.Namespace) -> None:
    data = read_selected(args)

    from fedchronos.cli.summaries import describe_comparison

    schedule = given(args, "preset", "rounds", "local_steps", "steps", "shares", "batch_size", "context")
    others: dict[str, Any] = {
        name: read_further(args, files) for name, files in given(args, "simulated", "test").items()
    }
    table = fedchronos.compare(
        data, args.out, **others, **schedule, **given(args, "seeds", "methods", "model", "device", "estimate_only")
    )
    if not args.estimate_only:
        print(f"{describe_comparison(table)}\nThe report is {args.out / 'report.html'}")
