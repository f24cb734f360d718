"""The deployed server, thin ClientApp and workers in one process, with real sockets but no SuperLink."""

from contextlib import ExitStack
from datetime import timedelta

import numpy as np
import pytest
from flwr.app import Context, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from fedchronos import protocol
from fedchronos.errors import FedChronosError
from fedchronos.runs import Run
from fedchronos.storage import read_record, write_record
from fedchronos.tables import write_csv
from fedchronos_cli import api
from fedchronos_cli.deployment.address import Address
from fedchronos_cli.deployment.kits import Kits
from fedchronos_cli.deployment.operating import create_run
from fedchronos_cli.deployment.site_status import budget
from fedchronos_cli.deployment.trial import populate
from fedchronos_client.deployed import app
from fedchronos_client.home import SiteHome
from fedchronos_client.ledger import Ledger
from fedchronos_client.policy import Policy
from fedchronos_client.shelf import Shelf
from fedchronos_client.worker import Worker
from fedchronos_server.deployed import carry_out
from fedchronos_server.succession import total_cost
from fedchronos_server.task import Outcome, Task

QUICK = {"rounds": 1, "local_steps": 2, "batch_size": 4}


class Network:
    def __init__(self, kits, homes):
        self.homes, self.lost, self.failing, self.replies = homes, set(), [], []
        cards = kits.server.roster().sites
        self.members = tuple((card.name, card.mask_key, node) for node, card in enumerate(cards))

    def get_node_ids(self):
        return range(len(self.homes))

    def _answer(self, message):
        node = message.metadata.dst_node_id
        if message.metadata.message_type == "train" and node in self.failing:
            self.failing.remove(node)
            return Message(Error(5, "gone"), reply_to=message)
        return app(message, Context(1, node, {"socket": str(self.homes[node].socket)}, RecordDict(), {}))

    def send_and_receive(self, messages, *, timeout):
        self.replies.append(list(map(self._answer, messages)))
        return self.replies[-1]

    def train(self, run):
        carry_out(Task(run=run.folder.name, members=self.members, wait=0), run, self)
        return run.record


@pytest.fixture
def network(kits, homes):
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    with ExitStack() as stack:
        network = Network(kits, homes)
        network.workers = [stack.enter_context(Worker.running(home, print)) for home in homes]
        yield network


@pytest.fixture
def demo(kits):
    return Run.open(kits.server.run_folder("demo"))


def set_policy(home, **changes):
    write_record(read_record(Policy, home.policy).but(**changes), home.policy)


def charges(homes):
    return [len(Ledger(home.folder).entries()) for home in homes]


def test_unreadable_prices_change_nothing_that_the_server_sees(network, homes, demo):
    (homes[0].prices / "prices.csv").write_bytes(b"\x00 not a table")
    network.workers[0].read_prices()
    assert [(entry.sites, entry.used) for entry in network.train(demo).history] == [(4, True)] * 3

    def outline(reply):
        arrays = [array for record in reply.content.array_records.values() for array in record.values()]
        return list(reply.content), [(array.dtype, array.shape) for array in arrays]

    assert len(network.replies) == 5
    assert all(outline(broken) == outline(sound) for broken, sound, *_ in network.replies)


@pytest.mark.parametrize("policy", [{"lifetime_epsilon": 4}, {"run_epsilon": 4}, {"roster": ()}, {"colluders": 2}])
def test_a_site_that_would_refuse_costs_the_others_no_release(network, homes, demo, policy):
    set_policy(homes[1], **policy)
    assert [(entry.sites, entry.used) for entry in network.train(demo).history] == [(3, True)] * 3
    assert charges(homes) == [3, 0, 3, 3]
    assert len(Outcome.read(demo.folder).delivered) == 4


def test_another_version_is_refused_with_the_remedy_before_anything_is_spent(network, homes, demo, monkeypatch):
    monkeypatch.setattr(protocol, "PROTOCOL_VERSION", protocol.PROTOCOL_VERSION + 1)
    with pytest.raises(FedChronosError, match="install one release"):
        network.train(demo)
    assert (charges(homes), demo.record.privacy) == ([0] * 4, None)


@pytest.mark.parametrize(("lost", "later"), [({2}, 4), (set(), 3)])
def test_a_site_that_failed_rejoins_only_if_it_was_lost(network, demo, lost, later):
    network.failing, network.lost = [2], set(lost)
    history = [(entry.sites, entry.used) for entry in network.train(demo).history]
    assert history == [(3, False), (3, True), (later, True), (later, True)]


def test_status_counts_the_runs_that_the_budget_then_allows(network, kits, homes, demo):
    choices = QUICK | {"until": demo.record.settings.until, "spare_releases": 0}
    allowed, _ = budget(homes[0])
    for number in range(allowed):
        assert network.train(create_run(kits.server, f"run{number}", choices)).finished
        assert budget(homes[0])[0] == allowed - number - 1
    with pytest.raises(FedChronosError, match="privacy budget"):
        network.train(create_run(kits.server, "last", choices))


def test_a_run_from_the_last_adapter_keeps_its_dates_and_its_cost(network, kits, demo):
    until = demo.record.settings.until
    with pytest.raises(FedChronosError, match="unfinished"):
        create_run(kits.server, "next", {}, "demo")
    network.train(demo)
    for earlier in ({"until": until - timedelta(1)}, {"until": until, "held_back_days": 999}):
        with pytest.raises(FedChronosError, match="later --until"):
            create_run(kits.server, "next", earlier, "demo")
    following = create_run(kits.server, "next", QUICK | {"until": until}, "demo")
    assert np.array_equal(following.checkpoint()[0], demo.adapter)
    network.train(following)
    spent = sum(entry.cost for entry in Ledger(network.homes[0].folder).entries())
    assert total_cost(following.record) == pytest.approx(spent)


def test_without_noise_deployed_sites_learn_what_simulated_ones_do(network, kits, homes, prices, small_prior, tmp_path):
    for home in homes:
        set_policy(home, allow_no_privacy=True)
    simulated = api.train(prices, tmp_path / "simulated", prior=small_prior, epsilon=None, **QUICK)
    deployed = network.train(create_run(kits.server, "open", dict(simulated.settings)))
    assert deployed.history[0].training_loss == pytest.approx(simulated.history[0].training_loss, rel=1e-6)
    assert np.diff(deployed.validation_losses) == pytest.approx(np.diff(simulated.validation_losses), rel=1e-3)


def test_a_run_without_privacy_needs_each_owners_consent_and_has_no_private_successor(network, kits, homes, demo):
    run = create_run(kits.server, "open", QUICK | {"until": demo.record.settings.until, "epsilon": None})
    with pytest.raises(FedChronosError, match="private releases only"):
        network.train(run)
    for home in homes:
        set_policy(home, allow_no_privacy=True)
    record = network.train(run)
    assert record.history[0].training_loss > 0 and len(record.validation_losses) == 2
    assert len(Shelf(homes[0].adapters).contents().received) == record.adapter_round
    with pytest.raises(FedChronosError, match="had no privacy"):
        create_run(kits.server, "next", {}, "open")


def test_campuses_federate_as_markets_do(tmp_path, load_prior, loads, prices, command):
    with Kits.creating(tmp_path / "campuses", Address(host="127.0.0.1"), None, load_prior, None) as making:
        populate(making, loads, QUICK)
    kits = Kits(tmp_path / "campuses")
    homes = [SiteHome(folder) for folder in sorted((kits.folder / "sites").iterdir())]
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    with ExitStack() as stack:
        for home in homes:
            stack.enter_context(Worker.running(home, print))
        record = Network(kits, homes).train(Run.open(kits.server.run_folder("demo")))
    assert (record.rounds_done, record.settings.held_back_days, charges(homes)) == (1, 28, [1, 1, 1])
    assert "Wrote 2 forecasts" in command("site", "forecast", homes[0].folder)
    assert Shelf(homes[0].adapters).contents().received[0].state in ("adopted", "rejected")
    assert "hourly readings" in (status := command("site", "status", homes[0].folder)) and "last week" in status
    write_csv(prices, tmp_path / "prices.csv")
    (homes[1].prices / "loads.csv").unlink()
    assert "is for loads" in command("site", "import", homes[1].folder, tmp_path / "prices.csv", status=1)
