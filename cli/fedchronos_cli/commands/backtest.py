"""Score past forecasts against what followed, beside repeating the last price or week."""

import argparse

from fedchronos_cli.inputs import read_selected
from fedchronos_cli.options import add_forecast_arguments, forecast_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of tables")
    add_forecast_arguments(parser, "every 14 days, or 101 hours, of the last year that nothing was trained on")


def run(args: argparse.Namespace) -> None:
    prices = read_selected(args)

    from fedchronos_cli import api
    from fedchronos_cli.summaries import backtest_json, describe_backtest

    print((backtest_json if args.json else describe_backtest)(api.backtest(prices, **forecast_options(args))))
