"""The record of the files that a site has taken in."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from fedchronos_common.data.reading.options import ReadOptions
from fedchronos_common.records import Record

Selection = dict[str, tuple[str, ...]]  # the names to keep, under "markets", "commodities" and so on


class Import(Record):
    number: int
    name: str
    sha256: str
    arrived: datetime
    state: Literal["in use", "undone", "replaced"] = "in use"
    replaces: tuple[int, ...] = ()  # the imports of earlier versions of the same file
    place: int  # in the order in which imports correct each other: its number, or that of its first reading
    reading: ReadOptions  # as the file was read: what its importer gave, and what earlier imports supplied
    selection: Selection
    headings: tuple[str, str]  # of its dates and its values. Files that share them are taken to be of one layout
    date_order: str | None
    rows: int
    first_day: date
    last_day: date
    unselected_last_day: date | None  # of the whole file, if the selection left some of it out
    series: tuple[str, ...]  # its first few commodities or buildings
    notices: tuple[str, ...]
    alerts: tuple[str, ...]  # what the board shows for some days: rows set aside, and earlier values changed


class ImportIndex(Record):
    format: int = 1
    imports: tuple[Import, ...] = ()  # oldest first
    taken: dict[str, str] = Field(default_factory=dict)  # path in the drop folder -> SHA-256 that was taken from it

    @property
    def in_use(self) -> list[Import]:
        return sorted((entry for entry in self.imports if entry.state == "in use"), key=lambda entry: entry.place)

    def having_taken(self, name: str, sha256: str) -> "ImportIndex":
        return self.but(taken=self.taken | {name: sha256})

    def marking(self, numbers: set[int], state: str) -> "ImportIndex":
        imports = [entry.but(state=state) if entry.number in numbers else entry for entry in self.imports]
        return self.but(imports=imports)
