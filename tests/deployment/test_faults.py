"""Faults on real processes. Flower takes a minute to notice a dead node, so these run only with `pytest -m faults`."""

import os
import signal
import sys

import pytest

from deployment.composing import QUICK, wait_for
from deployment.relay import Relay
from fedchronos_client.ledger import Ledger
from fedchronos_common.artifacts.runs import Run
from fedchronos_server.assignment import LOG_FILE, Outcome
from fedchronos_server.service.control import Control

pytestmark = pytest.mark.faults
SITES = 4


@pytest.fixture
def begin(compose, command):
    def submit(name, rounds, *options):
        server = compose.server.folder
        command("server", "train", server, name, "--detach", "--epsilon", 2, "--rounds", rounds, *QUICK, *options)
        return compose.server.run_folder(name)

    return submit


def record(folder):
    return Run.open(folder).record


def releases(compose, number, folder):
    return {entry for entry in Ledger(compose.site(number).folder).entries() if entry.run == record(folder).id}


def rounds(folder):
    print((folder / LOG_FILE).read_text())
    return [(entry.round, entry.sites, entry.used) for entry in record(folder).history]


def test_a_site_killed_in_mid_round_is_asked_again_at_no_cost(compose, command, begin):
    folder = begin("killed", 3)
    wait_for(lambda: "Round 1 of run killed" in compose.log("worker-04"), 300)
    compose.kill("worker-04", "node-04")
    compose.start_sites(4)
    command("server", "follow", compose.server.folder)
    assert rounds(folder) == [(1, 4, True), (2, 4, True), (3, 4, True)]
    assert len(releases(compose, 4, folder)) == record(folder).privacy.releases == 3


def test_a_straggler_is_left_out(compose, command, begin):
    folder = begin("straggler", 2, "--timeout", 30)
    wait_for(lambda: record(folder).sites)
    os.killpg(compose.running["worker-04"].pid, signal.SIGSTOP)
    wait_for(lambda: record(folder).history)
    os.killpg(compose.running["worker-04"].pid, signal.SIGCONT)
    assert "no reply in 30 s" in command("server", "follow", compose.server.folder)
    assert rounds(folder) == [(1, 3, False), (1, 3, True), (2, 3, True)]


def test_a_run_that_was_stopped_and_whose_server_was_killed_resumes_at_no_extra_cost(compose, command, begin):
    folder, server = begin("resumed", 3), compose.server.folder
    wait_for(lambda: record(folder).open_request)
    command("server", "stop", server)
    assert "the operator stopped it" in command("server", "status", server)
    command("server", "resume", server, "resumed", "--detach")

    wait_for(lambda: len(releases(compose, 1, folder)) == 2)
    compose.kill("server")
    charged = releases(compose, 1, folder)
    assert (record(folder).rounds_done, record(folder).finished) == (1, None)
    command("provision", "renew", compose.kits)
    compose.start("server")
    compose.await_server(times=2)
    command("server", "resume", server, "resumed")
    assert rounds(folder) == [(1, 4, True), (2, 4, True), (3, 4, True)]
    assert charged < releases(compose, 1, folder)
    assert [len(releases(compose, number, folder)) for number in (1, 2, 3, 4)] == [3] * 4


def test_a_site_reconnects_after_its_link_broke_in_a_handshake(compose, command):
    def online():
        with Control.of(compose.server) as control:
            return all(node.online for node in control.nodes())

    with Relay(compose.port) as link:
        link.carry(compose.site(4))
        wait_for(lambda: link.passed["down"] > 8000 and online())
        link.breaks = 1
        wait_for(lambda: "handshake error" in compose.log("node-04"))
        link.breaks, passed = 0, link.passed["down"]
        wait_for(lambda: link.passed["down"] > passed + 8000 and online())
        command("site", "configure", compose.site(4).folder, "--server", f"127.0.0.1:{compose.port}")


def test_a_run_ends_well_over_a_slow_link_that_breaks(compose, command, begin):
    with Relay(compose.port, delay=0.15, bytes_a_second=64_000, breaks=0.03) as link:
        link.carry(compose.site(4))
        wait_for(lambda: link.passed["down"] > 8000)
        folder = begin("lossy", 3, "--timeout", 90)
        command("server", "follow", compose.server.folder)
        command("site", "configure", compose.site(4).folder, "--server", f"127.0.0.1:{compose.port}")
    print(rounds(folder), f"{link.broken} connections broke; bytes passed: {link.passed}")
    assert link.broken and link.passed["down"] > Run.open(folder).adapter.nbytes
    assert record(folder).finished and record(folder).rounds_done
    assert len(releases(compose, 1, folder)) == record(folder).privacy.releases


def test_a_revoked_site_is_shut_out_and_a_new_one_gets_the_adapter(compose, command, begin):
    server, newcomer = compose.server.folder, "Navi Mandi"
    folder = begin("open", 1)
    command("server", "follow", server)
    command("provision", "revoke", compose.kits, compose.server.roster().sites[-1].name)
    command("provision", "add", compose.kits, "--markets", newcomer)
    (kit,) = (compose.kits / "sites").glob("navi-*")
    command("site", "keys", kit)
    command("provision", "enrol", compose.kits, kit / "card.json")
    command("site", "import", kit, compose.site(4).prices)
    compose.launch("newcomer", [sys.executable, "-m", "fedchronos.cli", "site", "start", kit])
    with Control.of(compose.server) as control:
        wait_for(lambda: all(node.online for node in control.nodes()))
    assert "FAIL enrolment" in command("site", "check", compose.site(4).folder, status=1)
    assert f"not delivered to {newcomer}" in command("server", "status", server)
    command("server", "deliver", server, "open")
    assert newcomer in Outcome.read(folder).delivered
    assert "Received: the adapter" in command("site", "status", kit)
    assert Ledger(kit).entries() == []
