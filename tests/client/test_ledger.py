import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from fedchronos_client.ledger import FILES, Entry, Ledger, LedgerAccessError, LedgerError
from fedchronos_common.errors import FedChronosError
from fedchronos_common.protocol import Refusal, RefusedError


def release(ledger, digest, run="a", cost=1.0):
    return ledger.release(Entry(digest, run, cost, None), run_budget=3, lifetime_budget=5, make=lambda: os.urandom(8))


def refused(ledger, *arguments):
    with pytest.raises(RefusedError) as raised:
        release(ledger, *arguments)
    return raised.value.refusal == Refusal.OVER_BUDGET


@pytest.fixture
def ledger(tmp_path):
    return Ledger.create(tmp_path)


def test_a_repeated_request_gets_the_same_bytes_uncharged(ledger):
    assert release(ledger, b"1") == release(Ledger(ledger.folder), b"1")
    assert len(ledger.entries()) == 1


def test_both_budgets_hold(ledger):
    release(ledger, b"1", "a", 3)
    assert refused(ledger, b"2", "a", 0.1)
    release(ledger, b"3", "b", 2)
    assert refused(ledger, b"4", "c", 0.1)


def test_runs_at_the_same_time_cannot_overdraw(ledger):
    def attempt(number):
        try:
            return release(Ledger(ledger.folder), bytes([number]), f"run {number}")
        except RefusedError:
            return None

    with ThreadPoolExecutor(8) as pool:
        replies = set(pool.map(attempt, range(16))) - {None}
    assert len(replies) == 5
    assert replies == {entry.reply for entry in ledger.entries()}


RELEASING = """
import os, sys
from pathlib import Path
from fedchronos_client.ledger import Entry, Ledger
while True:
    asked = Entry(os.urandom(8), "a", 1.0, None)
    reply = Ledger(Path(sys.argv[1])).release(asked, run_budget=1e9, lifetime_budget=1e9, make=lambda: os.urandom(8))
    os.write(1, reply)
"""


def test_a_killed_site_has_charged_all_that_left_it(ledger):
    for delay in range(8):
        with subprocess.Popen([sys.executable, "-c", RELEASING, ledger.folder], stdout=subprocess.PIPE) as site:
            sent = site.stdout.read(8)
            time.sleep(0.0037 * delay)
            site.kill()
            sent += site.stdout.read()
        assert sent
        assert {sent[n : n + 8] for n in range(0, len(sent), 8)} <= {entry.reply for entry in ledger.entries()}


HARM = {
    "deleted": lambda path, _: path.unlink(),
    "emptied": lambda path, _: path.write_bytes(b""),
    "cut short": lambda path, _: path.write_bytes(path.read_bytes()[:5000]),
    "overwritten": lambda path, _: path.write_bytes(b"junk" * 4000),
    "another format": lambda path, _: path.write_bytes(path.read_bytes()[:62] + b"\1" + path.read_bytes()[63:]),
    "bad schema": lambda path, _: path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xd4ABLE")),
    "rolled back": lambda path, backup: shutil.copy(backup, path),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", HARM)
def test_a_harmed_copy_stops_the_site_and_recovery_refunds_nothing(ledger, name, harm):
    path = ledger.folder / name
    release(ledger, b"1")
    backup = shutil.copy(path, ledger.folder / "backup")
    reply, before = release(ledger, b"2"), ledger.entries()
    HARM[harm](path, backup)
    with pytest.raises(LedgerError, match="ledger recover"):
        release(ledger, b"3")
    ledger.recover()
    assert ledger.entries() == before
    assert release(ledger, b"2") == reply


def test_with_both_copies_lost_the_budget_is_spent(ledger):
    for name in FILES:
        (ledger.folder / name).unlink()
    with pytest.raises(LedgerError):
        ledger.entries()
    assert math.isinf(sum(entry.cost for entry in ledger.recover()))
    assert refused(ledger, b"1")


def test_a_disputed_reply_is_never_made_again(ledger):
    reply, path = release(ledger, b"1"), ledger.folder / FILES[0]
    path.write_bytes(path.read_bytes().replace(reply, bytes(8)))
    ledger.recover()
    assert refused(ledger, b"1")


def test_a_ledger_is_never_created_over_another(ledger):
    with pytest.raises(FedChronosError, match="already has a ledger"):
        Ledger.create(ledger.folder)


def test_a_charge_whose_run_is_disputed_counts_against_every_run(ledger):
    release(ledger, b"1", "first", 3)
    path = ledger.folder / FILES[0]
    path.write_bytes(path.read_bytes().replace(b"first", b"fir5t"))
    ledger.recover()
    assert refused(ledger, b"2", "first")


def contents(folder):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.glob("*.sqlite*")}


def test_recovery_leaves_a_whole_ledger_alone_and_keeps_a_damaged_copy(ledger):
    release(ledger, b"1")
    before = contents(ledger.folder)
    assert len(ledger.recover()) == 1 and contents(ledger.folder) == before
    (ledger.folder / FILES[0]).write_bytes(b"junk" * 4000)
    ledger.recover()
    assert [path.read_bytes() for path in ledger.folder.glob("*.damaged-*")] == [b"junk" * 4000]


@contextmanager
def without_root():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_recovery_never_overwrites_what_it_may_not_read():
    with without_root(), tempfile.TemporaryDirectory() as name:
        release(ledger := Ledger.create(Path(name)), b"1")
        before = contents(ledger.folder)
        for name in FILES:
            (ledger.folder / name).chmod(0)
        for attempt in (ledger.entries, ledger.recover):
            with pytest.raises(LedgerAccessError, match="chown"):
                attempt()
        for name in FILES:
            (ledger.folder / name).chmod(0o600)
        assert contents(ledger.folder) == before


def test_a_full_disk_is_not_taken_for_damage(ledger):
    release(ledger, b"1")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(LedgerAccessError, match="make room"):
            release(ledger, b"2")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(ledger.recover()) == 1
