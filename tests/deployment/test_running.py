"""A private three-site federation on real processes, over TLS, through the gate."""

import http.client
import json
import re
import ssl
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from deployment.composing import wait_for
from fedchronos_client.forecaster import SEASONS_TOLERANCE
from fedchronos_client.ledger import Ledger
from fedchronos_client.stores.adapters import AdapterStore
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.network import certificates
from fedchronos_common.protocol import Refusal
from fedchronos_server.assignment import Assignment, Outcome
from fedchronos_server.service.control import Control, app_files

SITES = 3


@pytest.fixture(scope="module")
def trained(compose):
    compose.finish("train")
    return Run.open(compose.server.run_folder("demo"))


def online(compose):
    with Control.of(compose.server) as control:
        return sum(node.online for node in control.nodes())


def last_origin(home):
    return pd.read_csv(home.forecasts / "forecasts.csv")["origin"].max()


def add_a_day(home):
    day = pd.Timestamp(last_origin(home)) + pd.Timedelta(days=1)
    rows = pd.read_csv(home.prices / "prices.csv").groupby("commodity").tail(1)
    rows.assign(date=day).to_csv(home.prices / f"{day:%Y%m%d}.csv", index=False)
    return f"{day:%Y-%m-%d}"


def test_the_run_finishes_within_its_budget_and_every_site_judges_the_adapter(compose, trained, command):
    record = trained.record
    assert (record.finished, [entry.sites for entry in record.history]) == ("all rounds are done", [3, 3])
    assert 0 < record.privacy.epsilon <= record.settings.epsilon
    assert not np.array_equal(trained.adapter, trained.prior.initial_adapter)
    assert Outcome.read(trained.folder).delivered == tuple(record.sites)
    for home in map(compose.site, (1, 2, 3)):
        assert [entry.run for entry in Ledger(home.folder).entries()] == [record.id] * 2
        wait_for(lambda home=home: not AdapterStore.of(home).contents().last("waiting"))
        (entry,) = AdapterStore.of(home).contents().received
        assert (entry.state == "adopted") == (entry.error < entry.error_before * SEASONS_TOLERANCE)
        wait_for((home.forecasts / "forecasts.csv").exists)
    assert "3 of 3 sites online" in command("server", "status", compose.server.folder)
    assert re.search(r"^\d{4}-\d\d-\d\d [\d:]{8} Round 1 of run demo", compose.log("worker-01"), re.MULTILINE)
    assert "last price" in command("site", "status", compose.site(1).folder)


def test_the_health_checks_and_every_check_of_a_running_site_pass(compose, trained, command):
    command("server", "health", compose.server.folder)
    command("site", "health", compose.site(1).folder)
    assert command("site", "check", compose.site(1).folder).count("ok   ") == 9


@pytest.mark.parametrize(
    "path",
    [
        "/v1/control/list-nodes",
        "/v1/runtime/pull-messages",
        "/v1/fleet/../control/list-nodes",
        "/v1/fleet/%2e%2e/control/list-nodes",
    ],
)
def test_the_gate_turns_away_a_site_that_calls_anything_but_the_fleet(compose, path):
    def status(port, path):
        context = ssl.create_default_context(cafile=compose.site(1).authority)
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context)
        connection.request("POST", path, b"", {"content-type": "application/protobuf"})
        return connection.getresponse().status

    assert status(compose.port + 1, "/v1/control/list-nodes") == 200
    assert status(compose.port, path) == 403


def test_new_prices_refresh_the_forecasts_at_no_cost(compose, trained):
    home = compose.site(2)
    wait_for((home.forecasts / "forecasts.csv").exists)
    spent, day = Ledger(home.folder).entries(), add_a_day(home)
    wait_for(lambda: last_origin(home) == day)
    assert Ledger(home.folder).entries() == spent


def test_a_published_index_reaches_every_site_and_its_forecasts(compose, trained, command):
    home = compose.site(1)
    before, spent = (home.forecasts / "forecasts.csv").read_bytes(), Ledger(home.folder).entries()
    assert "3 sites have the index of 2 crops" in command(
        "server", "publish", compose.server.folder, compose.folder / "prices.csv"
    )
    wait_for(lambda: (home.forecasts / "forecasts.csv").read_bytes() != before)
    assert Ledger(home.folder).entries() == spent
    assert "Joining:" in command("site", "status", home.folder)


def test_the_servers_code_gets_no_price_key_ledger_or_forecast(compose, trained):
    """Two sites run as their containers do, and the third as `site start` does."""
    compose.stop("worker-03", "node-03")
    wait_for(lambda: online(compose) == 2)
    compose.launch("site-03", [sys.executable, "-m", "fedchronos.cli", "site", "start", compose.site(3).folder])
    wait_for(lambda: online(compose) == 3)

    secrets = ["prices/prices.csv", "mask.key", "ledger.sqlite", "forecasts/forecasts.csv", "adapters/adapters.json"]
    real = [str(compose.site(number).folder / name) for number in (1, 2, 3) for name in secrets]
    assert all(Path(path).is_file() for path in real)
    files = [*real, *(f"/site/{name}" for name in secrets), *(f"/site/node/../{name}" for name in secrets)]
    (folder := compose.server.folder / "prying").mkdir()
    call = json.dumps({"kind": "forecast", "terms": {}, "adapter": ""})
    (folder / "wanted.json").write_text(json.dumps({"files": [*files, "/site/node/ca.crt"], "call": call}))
    app = app_files("prying_app:client", "prying_app:server")
    with Control.of(compose.server) as control:
        code = {"prying_app.py": Path(__file__).with_name("prying_app.py").read_bytes()}
        number = control.submit(Assignment(run="prying", members=()), app | code)
        wait_for(lambda: control.submissions(number)[0].ended)
    refused = {"refusal": Refusal.BAD_REQUEST, "dtype": "<f4"}
    assert json.loads((folder / "found.json").read_text()) == [[["/site/node/ca.crt"], refused]] * 3


def test_a_wrong_authority_and_an_unknown_key_are_refused_with_their_remedies(compose, trained, command, tmp_path):
    home = compose.site(1)
    genuine = home.authority.read_bytes()
    home.authority.write_bytes(certificates.authority_certificate(certificates.make_key(tmp_path / "other.key")))
    wait_for(lambda: "is not trusted" in compose.log("node-01"))
    assert "FAIL certificate" in command("site", "check", home.folder, status=1)

    command("site", "keys", home.folder, "--replace")
    home.authority.write_bytes(genuine)
    wait_for(lambda: "is not enrolled" in compose.log("node-01"))
    assert "FAIL enrolment" in command("site", "check", home.folder, status=1)
    assert "only 2 sites are online" in command("server", "train", compose.server.folder, "x", "--wait", 0, status=1)

    command("provision", "enrol", compose.kits, home.card, "--replace")
    wait_for(lambda: online(compose) == 3)
    assert len(Ledger(home.folder).entries()) == 2
    assert "server has another roster" in command("site", "check", compose.site(2).folder, status=1)


def test_of_two_runs_that_are_started_together_one_is_refused(compose, trained, command):
    train = [sys.executable, "-m", "fedchronos.cli", "server", "train", compose.server.folder]
    both = [subprocess.Popen([*train, name, "--detach"]) for name in ("one", "two")]
    assert sorted(process.wait() for process in both) == [0, 1]
    assert "has not approved the present roster" in command("server", "follow", compose.server.folder, status=1)
    assert "left out" in command("server", "status", compose.server.folder)


def test_a_site_forecasts_on_without_the_server(compose, trained, command):
    compose.stop("server")
    day = add_a_day(home := compose.site(2))
    wait_for(lambda: last_origin(home) == day)
    assert "FAIL reachability" in command("site", "check", home.folder, status=1)
    assert "server start" in command("server", "status", compose.server.folder, status=1)
