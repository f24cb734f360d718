import json

import numpy as np
import pandas as pd
import pytest
from dp_accounting import get_epsilon_gaussian
from flwr.app import Array

import fedchronos
from fedchronos.simulated import simulate_prices
from fedchronos_client.ledger import FILES, Ledger
from fedchronos_client.messages import read_request
from fedchronos_client.simulation import Simulation, site_home
from fedchronos_common.artifacts.runs import Run, RunRecord
from fedchronos_common.errors import FedChronosError
from fedchronos_common.protocol import Refusal, Request
from federating import Killed, go, set_up


def charges(run):
    return [len(Ledger(site_home(run, name)).entries()) for name in run.record.sites]


@pytest.mark.parametrize("choice", [{}, {"epsilon": 1}, {"epsilon": 8, "strategy": "fedprox"}, {"prior": "none"}])
def test_a_run_is_private_by_default_and_says_what_it_spent(prices, tmp_path, quick, small_model, choice):
    fedchronos.train(prices, tmp_path, model=small_model, **quick | choice)
    spent, run = json.loads((tmp_path / "run.json").read_text())["privacy"], Run.open(tmp_path)
    true = get_epsilon_gaussian(spent["noise_multiplier"] / spent["releases"] ** 0.5, spent["delta"])
    assert true <= spent["epsilon"] <= choice.get("epsilon", 5)
    assert charges(run) == [spent["releases"]] * 4
    change, subspace = run.adapter - run.prior.initial_adapter, run.prior.subspace.astype(float)
    outside = change - np.linalg.lstsq(subspace.T, change)[0] @ subspace
    assert np.linalg.norm(outside) < 1e-3 * np.linalg.norm(change)
    assert not run.scratch.exists()


def test_the_seed_does_not_reach_the_noise(prices, tmp_path, quick):
    first, second = (go(*set_up(prices, tmp_path / name, rounds=1, seed=3, **quick)) for name in "ab")
    assert not np.array_equal(first.adapter, second.adapter)


def test_nothing_but_keys_sealed_arrays_and_fixed_codes_leaves_a_site(prices, tmp_path, quick):
    markets = sorted(prices["market"].unique())
    thin = (prices["market"] != markets[1]) | (prices["date"] > pd.Timestamp("2025-12-25"))

    def harm(number, replies):
        if number == 1:
            (site_home(run, run.record.sites[0]) / FILES[0]).write_text("price 1234.5" * 99)
            grid.simulation.site(2)._datasets.clear()
            grid.simulation.site(2).prices = prices.assign(price="1234.5 rupees")
        return replies

    run, grid = set_up(prices[thin], tmp_path / "run", meddle=harm, **quick)
    go(run, grid)
    kinds = set()
    for reply in grid.received:
        if reply.has_error():
            kinds.add("refusal")
            assert (reply.error.code, reply.error.reason) == (Refusal.LEDGER, Refusal.LEDGER.reason)
        elif reply.metadata.message_type == "query":
            kinds.add("introduction")
            assert {name: set(record) for name, record in reply.content.items()} == {"config": {"name", "key"}}
        else:
            kinds.add(reply.metadata.message_type)
            assert {name: set(record) for name, record in reply.content.items()} == {"arrays": {"adapter"}}
            sealed = reply.content["arrays"]["adapter"].numpy()
            assert (sealed.dtype, sealed.shape) == (
                np.uint64,
                (len(run.prior.subspace) + 7 * len(run.record.settings.crops),),
            )
            assert np.abs(sealed.view(np.int64)).max() > 2**50
    assert kinds == {"refusal", "introduction", "train"}
    assert run.record.rounds_done == 3
    assert not run.record.validation_losses
    assert {entry.training_loss for entry in run.record.history} == {None}


def test_after_a_drop_out_the_round_is_tried_again_as_a_new_release(prices, tmp_path, quick):
    run = go(*set_up(prices, tmp_path, meddle=lambda number, replies: replies[number == 1 :], **quick))
    assert [(entry.round, entry.used) for entry in run.record.history] == [(1, False), (1, True), (2, True), (3, True)]
    assert run.record.privacy.releases == max(charges(run)) == 4
    assert run.record.privacy.epsilon <= 5


def test_an_impossible_sum_is_discarded_and_the_run_ends_well_when_releases_run_out(prices, tmp_path, quick):
    def poison(number, replies):
        if number > 1:
            arrays = replies[0].content["arrays"]
            arrays["adapter"] = Array(arrays["adapter"].numpy() + np.uint64(2**40))
        return replies

    run = go(*set_up(prices, tmp_path, meddle=poison, **quick))
    assert (run.record.finished, run.record.adapter_round) == ("the planned releases are used up", 1)
    assert np.linalg.norm(run.adapter - run.prior.initial_adapter) < 10 * run.prior.card.clip


def test_a_release_is_counted_before_it_is_asked_for_and_resuming_repeats_it_free(prices, tmp_path, quick):
    seen = []

    def die(number, replies):
        seen.append([reply.content["arrays"]["adapter"].data for reply in replies])
        if len(seen) == 2:
            raise Killed
        return replies

    with pytest.raises(Killed):
        go(*set_up(prices, tmp_path, meddle=die, **quick))
    assert Run.open(tmp_path).record.privacy.releases == 2
    run = go(*set_up(prices, tmp_path, meddle=die, **quick))
    assert seen[1] == seen[2]
    assert (run.record.rounds_done, run.record.privacy.releases, charges(run)) == (3, 3, [3] * 4)


def test_a_resumed_run_does_not_start_its_ledgers_again(prices, tmp_path, quick):
    def die(*_):
        raise Killed

    with pytest.raises(Killed):
        go(*set_up(prices, tmp_path, meddle=die, **quick))
    for path in tmp_path.glob("sites/*/*.sqlite"):
        path.unlink()
    with pytest.raises(FedChronosError, match="ledger recover"):
        go(*set_up(prices, tmp_path, **quick))


def test_the_papers_mechanism_reports_its_composed_epsilon(prices, tmp_path, small_model):
    record = fedchronos.train(
        prices, tmp_path, model=small_model, preset="paper", rounds=4, local_steps=1, batch_size=2
    )
    spent, run = record.privacy, Run.open(tmp_path)
    assert (spent.mechanism, spent.epsilon_per_round, spent.releases) == ("paper", 5, 4)
    assert spent.epsilon == pytest.approx(get_epsilon_gaussian(0.969 / 2, 1e-5), rel=1e-3)
    # Four rounds, each the average of four sites' noise.
    assert (run.adapter - run.prior.initial_adapter).std() == pytest.approx(0.969, rel=0.1)


def test_an_unfinished_runs_folder_alone_does_not_give_away_its_keys(prices, tmp_path, quick, monkeypatch):
    run, grid = set_up(prices, tmp_path / "run", **quick)
    key = grid.simulation.enrol(0).public
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert Simulation(run, prices)._key(grid.simulation.names[0]).public != key


def test_a_machine_that_cannot_train_fails_before_anything_is_released(prices, tmp_path, quick, monkeypatch):
    def train(*_, **__):
        raise RuntimeError("out of memory")

    monkeypatch.setattr("fedchronos_client.site.train", train)
    with pytest.raises(FedChronosError, match="not enough memory"):
        fedchronos.train(prices, tmp_path, **quick)
    assert charges(Run.open(tmp_path)) == [0] * 4


def die_at(exchange, otherwise=lambda replies: replies):
    def meddle(number, replies):
        if number == exchange:
            raise Killed
        return otherwise(replies)

    return meddle


def test_a_resumed_request_that_differs_at_all_is_counted_again(prices, tmp_path, quick, monkeypatch):
    with pytest.raises(Killed):
        go(*set_up(prices, tmp_path, meddle=die_at(2), **quick))
    monkeypatch.setattr("fedchronos_common.privacy.accounting._PLAN_MARGIN", 1.1e-6)
    run = go(*set_up(prices, tmp_path, **quick))
    assert run.record.privacy.releases == max(charges(run)) == 4


def test_a_site_that_dropped_out_is_not_asked_again_on_resuming(prices, tmp_path, quick):
    def without_first(replies):
        return [reply for reply in replies if reply.metadata.src_node_id]

    with pytest.raises(Killed):
        go(*set_up(prices, tmp_path, meddle=die_at(3, without_first), **quick))
    assert go(*set_up(prices, tmp_path, meddle=die_at(None, without_first), **quick)).record.rounds_done == 3


def test_a_large_cohort_masks_on_a_ring_but_repeats_an_open_request_of_all_pairs(prices, tmp_path, quick, monkeypatch):
    monkeypatch.setattr("fedchronos_common.privacy.ring.LEAST_REACH", 1)  # which makes four sites a large cohort
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("fedchronos_server.budget.ring_is_sparser", lambda *_: False)
        go(*set_up(prices, tmp_path, meddle=die_at(2), **quick))
    run, grid = set_up(prices, tmp_path, **quick)
    go(run, grid)
    requests = [read_request(message)[0] for message in grid.sent if message.metadata.message_type == "train"]
    assert {(request.round, request.release.ring) for request in requests} == {(2, False), (3, True)}
    assert (run.record.rounds_done, run.record.privacy.releases, charges(run)) == (3, 3, [3] * 4)


def test_what_grows_with_the_cohort_is_not_hashed_or_read_once_for_each_site(tmp_path, quick, monkeypatch):
    def calls(markets):
        counted = []
        with monkeypatch.context() as patch:
            for owner, name in ((Request, "digest"), (Request, "model_dump_json"), (RunRecord, "model_validate_json")):
                real = getattr(owner, name)

                def watched(*arguments, real=real, name=name):
                    result = real(*arguments)
                    if getattr(result, "sites", True):  # a record that names no sites yet is small
                        counted.append(name)
                    return result

                patch.setattr(owner, name, watched)
            go(*set_up(simulate_prices(markets=markets, years=1), tmp_path / str(markets), rounds=1, **quick))
        return sorted(counted)

    assert calls(3) == calls(6) != []
