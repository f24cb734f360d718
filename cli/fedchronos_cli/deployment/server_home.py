"""The server's folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from fedchronos.errors import FedChronosError
from fedchronos.protocol import RUN_NAME
from fedchronos.records import Record
from fedchronos.runs import RUN_FILE, Run
from fedchronos.storage import read_record
from fedchronos_cli.deployment.address import Address, Port
from fedchronos_cli.deployment.roster import Roster, SiteName


class ServerSettings(Record):
    format: int = 1
    address: Address
    control_port: Port  # on loopback only
    markets: tuple[SiteName, ...] = ()  # all that have been given a kit


@dataclass(frozen=True)
class ServerHome:
    folder: Path

    @classmethod
    def open(cls, folder: Path) -> "ServerHome":
        home = cls(folder.resolve())
        if not home.settings_file.is_file():
            raise FedChronosError(f"{folder} is not a server's folder: it has no {home.settings_file.name}")
        return home

    @property
    def settings_file(self) -> Path:
        return self.folder / "server.json"

    @property
    def roster_file(self) -> Path:
        return self.folder / "roster.json"

    @property
    def authority(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def certificate(self) -> Path:
        return self.folder / "server.crt"

    @property
    def key(self) -> Path:
        return self.folder / "server.key"

    @property
    def prior(self) -> Path:
        return self.folder / "prior"

    @property
    def state(self) -> Path:
        """The SuperLink's database, and what Flower and nginx write as they work."""
        return self.folder / "state"

    @property
    def run_folders(self) -> Path:
        return self.folder / "runs"

    def settings(self) -> ServerSettings:
        return read_record(ServerSettings, self.settings_file)

    def roster(self) -> Roster:
        return read_record(Roster, self.roster_file)

    def run_folder(self, name: str) -> Path:
        if not re.fullmatch(RUN_NAME, name):
            raise FedChronosError(f"{name!r} cannot name a run: use up to 64 letters, digits, dots and hyphens")
        return self.run_folders / name

    def runs(self) -> list[Run]:
        """Return every run, the one that changed last at the end."""
        files = sorted(self.run_folders.glob(f"[!.]*/{RUN_FILE}"), key=lambda file: file.stat().st_mtime_ns)
        return [Run.open(file.parent) for file in files]
