"""Check price or meter files, and write one row per series and reported day or hour."""

import argparse
import sys
from pathlib import Path

from fedchronos_cli.inputs import (
    add_input_arguments,
    add_selection_arguments,
    apply_selection,
    read_with_report,
    require_files,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_selection_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, help="the .csv, .xlsx or .parquet file to write")


def run(args: argparse.Namespace) -> None:
    from fedchronos.kinds import LOADS, kind_of
    from fedchronos.tables import require_table_suffix, write_table

    require_files(args, "out")
    require_table_suffix(args.out)
    table, report = read_with_report(args)
    table = apply_selection(table, args)
    write_table(table, args.out)
    rows = "hourly loads" if kind_of(table) is LOADS else "daily prices"
    text = f"{report}\nWrote {len(table):,} {rows} to {args.out}"
    encoding = sys.stdout.encoding or "utf-8"  # not every console can show Indian scripts
    print(text.encode(encoding, "backslashreplace").decode(encoding))
