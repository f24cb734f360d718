"""A deployed site's price or meter files, read with the options that its owner stored."""

import logging
from pathlib import Path

import pandas as pd
from pydantic import Field

from fedchronos.errors import FedChronosError
from fedchronos.kinds import require_kind
from fedchronos.prior import CARD_FILE, PriorCard
from fedchronos.reading import ReadOptions, read_series, select
from fedchronos.records import Record
from fedchronos.storage import read_record
from fedchronos_client.home import SiteHome

log = logging.getLogger(__name__)


class PriceSettings(Record):
    format: int = 1
    reading: ReadOptions = Field(default_factory=ReadOptions)
    markets: tuple[str, ...] = ()  # the rows to keep, of files that hold others too; none: all
    states: tuple[str, ...] = ()
    commodities: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    buildings: tuple[str, ...] = ()

    @classmethod
    def read(cls, home: SiteHome) -> "PriceSettings":
        return read_record(cls, home.price_settings) if home.price_settings.exists() else cls()

    def selected(self, home: SiteHome, files: list[Path]) -> pd.DataFrame:
        table, report = read_series(files, self.reading)
        require_kind(table, read_record(PriorCard, home.prior / CARD_FILE).kind)
        for warning in report.warnings:
            log.warning("%s", warning)
        for reason, count in report.dropped.counts.items():
            log.warning("Left out %s %s", f"{count:,}", reason)
        return select(table, **self.model_dump(exclude={"format", "reading"}))


def read_site_prices(home: SiteHome) -> pd.DataFrame:
    settings = PriceSettings.read(home)
    try:
        return settings.selected(home, [home.prices])
    except FedChronosError as error:
        raise FedChronosError(f"{error}\n`fedchronos site import` adds price files, and stores such options") from error
