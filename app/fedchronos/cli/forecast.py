"""Forecast each market's prices or each building's load, with or without a run."""

import argparse
from pathlib import Path

import fedchronos
from fedchronos.cli.inputs import read_selected, require_files
from fedchronos.cli.options import add_forecast_arguments, forecast_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the .csv, .xlsx or .parquet file to write"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a price board, as of the last origin")
    add_forecast_arguments(parser, "the files' last day")


def run(args: argparse.Namespace) -> None:
    from fedchronos_common.data.tables import require_table_suffix, write_table

    require_files(args, "out", "html")
    require_table_suffix(args.out)
    data = read_selected(args)

    from fedchronos.web.wording import describe_forecasts

    table = fedchronos.forecast(data, html=args.html, **forecast_options(args))
    write_table(table, args.out)
    print(describe_forecasts(table, args.out))
