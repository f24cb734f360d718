"""The folder into which a clerk, or a program, puts new files."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from fedchronos_client.stores.imports import Selection
from fedchronos_common.data.reading.options import ReadOptions
from fedchronos_common.data.reading.sources import natural_order
from fedchronos_common.records import Record
from fedchronos_common.storage import read_record

_IMPORT_FOLDER = re.compile(r"imported-(\d{8}-\d{6}-\d{6})")


class SharedOptions(Record):
    """The options under which releases up to 0.2.0 read all of a site's files."""

    format: int = 1
    reading: ReadOptions = Field(default_factory=ReadOptions)
    markets: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    commodities: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    buildings: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path) -> "SharedOptions":
        return read_record(cls, path) if path.exists() else cls()

    @property
    def selection(self) -> Selection:
        return {name: names for name, names in self.model_dump(exclude={"format", "reading"}).items() if names}


def _arrival_time(file: Path) -> float:
    # Releases up to 0.2.0 copied imports here, into a folder named after the time, which outlasts a copying of the kit.
    if stamp := _IMPORT_FOLDER.fullmatch(file.parent.name):
        return datetime.strptime(stamp[1], "%Y%m%d-%H%M%S-%f").replace(tzinfo=UTC).timestamp()
    return file.lstat().st_mtime


def dropped_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of every visible file, in the order in which they were written."""
    files = {str(file.relative_to(folder)): file for file in folder.rglob("*") if not file.is_dir()}
    visible = [name for name in files if not any(part.startswith((".", "~$")) for part in Path(name).parts)]
    for name in sorted(visible, key=lambda name: (_arrival_time(files[name]), natural_order(name))):
        yield name, files[name]
