"""Score past forecasts against what followed, beside repeating the last price or week."""

import argparse

import fedchronos
from fedchronos.cli.inputs import read_selected
from fedchronos.cli.options import add_forecast_arguments, forecast_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of tables")
    add_forecast_arguments(parser, "every 14 days, or 101 hours, of the last year that nothing was trained on")


def run(args: argparse.Namespace) -> None:
    data = read_selected(args)

    from fedchronos.cli.summaries import backtest_json, describe_backtest

    print((backtest_json if args.json else describe_backtest)(fedchronos.backtest(data, **forecast_options(args))))
