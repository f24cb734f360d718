"""A site's record of what it has released, kept twice, so that losing or rolling back one copy refunds nothing.

SQLite commits to both files as one, and lets only one process write at a time.
"""

import math
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fedchronos_common.errors import FedChronosError
from fedchronos_common.protocol import Refusal, RefusedError
from fedchronos_common.storage import replacing

FORMAT = 1
FILES = ("ledger.sqlite", "ledger.copy.sqlite")
LOCK_FILE = "ledger.lock"
LOST = "lost"  # the run of a charge whose own is not known; it counts against every run
_WAIT_SECONDS = 60
LEAST_FREE_BYTES = 2**22
# These say nothing about what a file holds.
_OUT_OF_REACH = {
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_NOMEM),
}


class Entry(NamedTuple):
    digest: bytes
    run: str
    cost: float
    reply: bytes | None


class LedgerError(FedChronosError):
    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(f"the ledger in {folder} cannot be trusted ({cause}): run `fedchronos ledger recover` on it")


class LedgerAccessError(FedChronosError):
    """The ledger may be whole, but cannot be read or written now."""

    def __init__(self, folder: Path, cause: object) -> None:
        remedy = f"give its files back to their user, as with `sudo chown -R --reference={folder} {folder}`"
        if "full" in str(cause) or "space" in str(cause) or "I/O" in str(cause):
            remedy = "make room on its disk"
        super().__init__(f"the ledger in {folder} cannot be used ({cause}), and is left as it is: {remedy}")


@contextmanager
def _diagnosed(folder: Path) -> Iterator[None]:
    """Tell damage from a ledger that is merely out of reach."""
    try:
        yield
    except OSError as error:
        raise LedgerAccessError(folder, error) from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the upper bits only refine it
        raise (LedgerAccessError if code in _OUT_OF_REACH else LedgerError)(folder, error) from error
    except UnicodeDecodeError as error:  # SQLite quotes a damaged schema in its message
        raise LedgerError(folder, error) from error


def _address(path: Path) -> str:
    return f"{path.resolve().as_uri()}?mode=rw"  # never create: a missing ledger is not an empty one


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(_address(path), uri=True, timeout=_WAIT_SECONDS, isolation_level=None)


def _format(database: sqlite3.Connection, copy: str) -> int:
    return int(database.execute(f"PRAGMA {copy}.user_version").fetchone()[0])


def _refuse_newer(formats: list[int]) -> None:
    """Believe a newer format unless a copy contradicts it: then it is damage."""
    if formats and min(formats) > FORMAT:
        raise FedChronosError(
            f"the ledger has format {min(formats)}, and this release reads {FORMAT}: upgrade FedChronos"
        )


def _entries(database: sqlite3.Connection, copy: str) -> list[Entry]:
    if _format(database, copy) != FORMAT:
        raise sqlite3.DatabaseError("it has no format that this release knows")
    if database.execute(f"PRAGMA {copy}.integrity_check").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("it fails its integrity check")
    return [Entry(*row) for row in database.execute(f"SELECT * FROM {copy}.releases ORDER BY digest")]


def _write_copy(path: Path, entries: list[Entry]) -> None:
    with replacing(path) as scratch, closing(sqlite3.connect(scratch)) as database:
        scratch.chmod(0o600)
        database.execute("PRAGMA synchronous = OFF")  # the whole file is synced once, before it takes its name
        database.execute(f"PRAGMA user_version = {FORMAT}")
        database.execute(
            "CREATE TABLE releases (digest BLOB PRIMARY KEY, run TEXT NOT NULL, cost REAL NOT NULL CHECK (cost > 0), "
            "reply BLOB) STRICT"
        )
        database.executemany("INSERT INTO releases VALUES (?, ?, ?, ?)", entries)
        database.commit()
        Path(f"{path}-journal").unlink(missing_ok=True)  # the old file's journal must not be played into the new one


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths = [folder / name for name in FILES]
        self._lock = FileLock(folder / LOCK_FILE)  # recovery replaces the files, and SQLite's locks with them

    @classmethod
    def create(cls, folder: Path) -> "Ledger":
        ledger = cls(folder)
        if any(path.exists() for path in ledger._paths):
            raise FedChronosError(f"{folder} already has a ledger")
        with _diagnosed(folder):
            for path in ledger._paths:
                _write_copy(path, [])
        return ledger

    @contextmanager
    def _transaction(self) -> Iterator[tuple[sqlite3.Connection, list[Entry]]]:
        with _diagnosed(self.folder), self._lock:
            if not all(path.is_file() for path in self._paths):
                raise LedgerError(self.folder, "a copy is missing")
            with closing(_connect(self._paths[0])) as database:
                database.execute("ATTACH ? AS spare", (_address(self._paths[1]),))
                for copy in ("main", "spare"):
                    database.execute(f"PRAGMA {copy}.synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE")
                _refuse_newer([_format(database, copy) for copy in ("main", "spare")])
                entries = _entries(database, "main")
                if entries != _entries(database, "spare"):
                    raise LedgerError(self.folder, "its two copies differ")
                yield database, entries
                database.commit()

    def entries(self) -> list[Entry]:
        with self._transaction() as (_, entries):
            return entries

    def require_room(self) -> None:
        if shutil.disk_usage(self.folder).free < LEAST_FREE_BYTES:
            raise LedgerAccessError(self.folder, "the disk is full")

    def release(
        self, asked: Entry, *, run_budget: float, lifetime_budget: float, make: Callable[[], bytes] | None = None
    ) -> bytes | None:
        """Return the reply stored for a request, or charge for and store the one from ``make``.

        Without ``make``, a request that the budget allows and that has no reply yet gives None.
        """
        with self._transaction() as (database, entries):
            for entry in entries:
                if entry.digest == asked.digest:
                    if entry.reply is None:  # lost in a recovery: a new reply would reuse the old one's mask
                        raise RefusedError(Refusal.OVER_BUDGET)
                    return entry.reply
            in_run = math.fsum(entry.cost for entry in entries if entry.run in (asked.run, LOST))
            ever = math.fsum(entry.cost for entry in entries)
            if in_run + asked.cost > run_budget or ever + asked.cost > lifetime_budget:
                raise RefusedError(Refusal.OVER_BUDGET)
            if make is None:
                self.require_room()
                database.rollback()  # nothing leaves, and even an empty commit of two files waits for the disk
                return None
            charged = asked._replace(reply=make())
            for copy in ("main", "spare"):
                database.execute(f"INSERT INTO {copy}.releases VALUES (?, ?, ?, ?)", charged)
            return charged.reply

    def _readable_copies(self) -> dict[Path, list[Entry]]:
        copies, formats = {}, []
        for path in filter(Path.exists, self._paths):
            with suppress(LedgerError), _diagnosed(self.folder), closing(_connect(path)) as database:
                formats.append(_format(database, "main"))
                copies[path] = _entries(database, "main")
        _refuse_newer(formats)
        return copies

    def recover(self) -> list[Entry]:
        """Rebuild both copies from every charge that either still has. With neither, the budget is spent for good.

        A whole ledger is left as it is, and so is one that is out of reach. A damaged copy is kept beside the new one.
        """
        with _diagnosed(self.folder), self._lock:
            with suppress(LedgerError):
                return self.entries()
            copies = self._readable_copies()
            merged: dict[bytes, Entry] = {}
            for entry in chain(*copies.values()) if copies else [Entry(b"", LOST, math.inf, None)]:
                other = merged.setdefault(entry.digest, entry)
                if other != entry:
                    run = entry.run if entry.run == other.run else LOST
                    merged[entry.digest] = Entry(entry.digest, run, max(entry.cost, other.cost), None)
            for path in self._paths:
                if path.exists() and path not in copies:
                    shutil.copy(path, f"{path}.damaged-{datetime.now():%Y%m%d-%H%M%S}")
            # Each new copy holds every charge of both old ones, so a crash between the two loses none.
            for path in self._paths:
                _write_copy(path, list(merged.values()))
            return list(merged.values())


def refusal_for(error: Exception) -> Refusal:
    """Name a site's failure to the server by a fixed code: its text may hold prices."""
    if isinstance(error, LedgerAccessError):
        return Refusal.LEDGER_ACCESS
    return Refusal.LEDGER if isinstance(error, LedgerError) else Refusal.SITE_FAULT
