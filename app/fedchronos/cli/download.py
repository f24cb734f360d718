"""Fetch public prices: the paper's Kaggle data set, or today's from data.gov.in."""

import argparse
import os
from pathlib import Path

from fedchronos_common.data.downloads.portal import KEY_VARIABLE, URL, Portal

_FILTERS = ("state", "market", "commodity")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources = parser.add_subparsers(title="sources", dest="source", metavar="SOURCE", required=True)
    kaggle = sources.add_parser("kaggle", help="national prices of June 2023 to June 2025, as the paper used")
    kaggle.add_argument("--out", type=Path, required=True, help="the folder to put the files in")
    daily = sources.add_parser("data.gov.in", help=f"today's prices, with your key in {KEY_VARIABLE}")
    daily.add_argument("--out", type=Path, required=True, help="the CSV file to start or add to")
    for role in _FILTERS:
        daily.add_argument(f"--{role}", help=f"only this {role}, spelled as the portal does")
    daily.add_argument("--url", default=URL, help="the resource's address, should it move; your key is sent there")


def run(args: argparse.Namespace) -> None:
    if args.source == "kaggle":
        from fedchronos_common.data.downloads.kaggle import download_kaggle

        for path in download_kaggle(args.out):
            print(f"Wrote {path}")
        return
    from fedchronos_common.data.downloads.daily import download_daily

    portal = Portal(os.environ.get(KEY_VARIABLE, "").strip(), args.url)
    result = download_daily(portal, args.out, {role: name for role in _FILTERS if (name := vars(args)[role])})
    print(f"Fetched {result.fetched:,} rows, {result.new:,} of them new or corrected. {args.out} has {result.total:,}.")
