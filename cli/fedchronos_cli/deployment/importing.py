"""Bringing price files into a site's folder, with the options that they need."""

import shutil
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from fedchronos.reading import ReadOptions
from fedchronos.reading.sources import price_files
from fedchronos.storage import creating, write_record
from fedchronos_client.home import SiteHome
from fedchronos_client.prices import PriceSettings


def import_prices(home: SiteHome, sources: list[Path], options: ReadOptions, **selection: list[str]) -> pd.DataFrame:
    """Copy files in, if they can be read with those already there. Options that are not given stay as they were."""
    stored, unset = PriceSettings.read(home), asdict(ReadOptions())
    given = {name: value for name, value in asdict(options).items() if value != unset[name]}
    chosen = {name: tuple(names) for name, names in selection.items() if names}
    settings = stored.but(reading=replace(stored.reading, **given), **chosen)
    files = [file for source in sources for file in price_files(source)]
    files = [file for file in files if not file.resolve().is_relative_to(home.prices.resolve())]
    present = [home.prices] if any(file.is_file() for file in home.prices.rglob("[!.]*")) else []
    prices = settings.selected(home, [*present, *files])
    write_record(settings, home.price_settings)
    if files:
        # Portals give every download one name. This keeps them all, in an order in which later corrects earlier.
        with creating(home.prices / f"imported-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}") as folder:
            for number, file in enumerate(files, 1):
                shutil.copyfile(file, folder / f"{number}-{file.name}")
    return prices
