"""A deployed site's folder. The SuperNode sees its ``node`` subfolder, and nothing else of it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedchronos.errors import FedChronosError
from fedchronos.records import Record


class SiteSettings(Record):
    format: int = 1
    name: str
    model: str = "model"  # a folder, from the site's own
    device: str = "auto"


@dataclass(frozen=True)
class SiteHome:
    folder: Path

    @classmethod
    def open(cls, folder: Path) -> "SiteHome":
        home = cls(folder.resolve())
        if not home.settings.is_file():
            raise FedChronosError(f"{folder} is not a site's folder: it has no {home.settings.name}")
        return home

    @classmethod
    def with_keys(cls, folder: Path) -> "SiteHome":
        home = cls.open(folder)
        if not home.mask_key.is_file():
            raise FedChronosError(f"{folder} has no keys yet: run `fedchronos site keys` on it")
        return home

    @property
    def settings(self) -> Path:
        return self.folder / "site.json"

    @property
    def policy(self) -> Path:
        return self.folder / "policy.json"

    @property
    def mask_key(self) -> Path:
        return self.folder / "mask.key"

    @property
    def card(self) -> Path:
        return self.folder / "card.json"

    @property
    def prior(self) -> Path:
        return self.folder / "prior"

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def prices(self) -> Path:
        return self.folder / "prices"

    @property
    def price_settings(self) -> Path:
        return self.folder / "prices.json"

    @property
    def imports(self) -> Path:
        return self.folder / "imports"

    @property
    def import_index(self) -> Path:
        return self.imports / "index.json"

    @property
    def adapters(self) -> Path:
        return self.folder / "adapters"

    @property
    def forecasts(self) -> Path:
        return self.folder / "forecasts"

    @property
    def node(self) -> Path:
        return self.folder / "node"

    @property
    def address(self) -> Path:
        return self.node / "address.json"

    @property
    def authority(self) -> Path:
        return self.node / "ca.crt"

    @property
    def node_key(self) -> Path:
        return self.node / "node.key"

    @property
    def socket(self) -> Path:
        return self.node / "worker.sock"


def stamps(*paths: Path) -> list[tuple[Path, int, int]]:
    """Return something that differs whenever one of these files, or a file in one of these folders, has changed."""
    found = []
    inside = (Path(folder, name) for path in paths for folder, _, names in os.walk(path) for name in names)
    for file in sorted([*paths, *inside]):
        with suppress(OSError):  # absent, or moved away since it was listed
            status = file.stat()
            found.append((file, status.st_size, status.st_ctime_ns))
    return found
