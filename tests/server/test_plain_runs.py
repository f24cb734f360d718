import numpy as np
import pandas as pd
import pytest
from flwr.app import Array

import fedchronos
from fedchronos.simulated import simulate_prices
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_server.early_stopping import EarlyStopping
from federating import Killed, go, set_up


@pytest.fixture
def plain(quick):
    """Without held-back days nothing stops early, so the last round's adapter is the result."""
    return quick | {"epsilon": None, "held_back_days": 0, "rounds": 1}


def adapters(messages):
    return [m.content["arrays"]["adapter"].numpy() for m in messages if "arrays" in m.content]


def test_fedavg_weights_by_data_size_and_only_one_array_travels(prices, tmp_path, plain):
    uneven = prices[(prices["market"] == prices["market"].iloc[0]) | (prices["date"] > pd.Timestamp("2025-01-01"))]
    run, grid = set_up(uneven, tmp_path, **plain)
    go(run, grid)
    replies = [reply for reply in grid.received if reply.metadata.message_type == "train"]
    sizes = [reply.content["metrics"]["num-examples"] for reply in replies]
    assert max(sizes) > 2 * min(sizes)
    assert all(list(reply.content["arrays"]) == ["adapter"] for reply in replies)
    np.testing.assert_allclose(run.adapter, np.average(adapters(replies), axis=0, weights=sizes), atol=1e-6)
    assert not np.allclose(run.adapter, np.mean(adapters(replies), axis=0), atol=1e-6)


def test_fedprox_holds_sites_nearer_to_the_shared_adapter(prices, tmp_path, plain):
    def moved(name, **strategy):
        run = go(*set_up(prices, tmp_path / name, **plain | {"local_steps": 8} | strategy))
        return np.linalg.norm(run.adapter - run.prior.initial_adapter)

    assert moved("prox", strategy="fedprox", proximal_mu=100) < 0.5 * moved("avg")


def test_early_stopping_keeps_the_best_round(prices, tmp_path, quick, monkeypatch):
    losses, judged = iter([1.0, 0.9, 0.8, 0.85, 0.81, 0.1]), []
    monkeypatch.setattr(EarlyStopping, "_loss", lambda _, adapter: judged.append(adapter) or next(losses))
    run = go(*set_up(prices, tmp_path, epsilon=None, **quick))
    assert (run.record.rounds_done, run.record.adapter_round) == (4, 2)
    np.testing.assert_array_equal(run.adapter, judged[2])


def test_neither_held_back_nor_later_days_reach_the_adapter(prices, tmp_path, quick, monkeypatch):
    monkeypatch.setattr(EarlyStopping, "_loss", lambda *_: None)
    late = prices["date"] > pd.Timestamp("2025-06-30") - pd.Timedelta(days=96)
    for name, table in (("a", prices), ("b", prices.assign(price=prices["price"] * (1 + 0.5 * late)))):
        fedchronos.train(table, tmp_path / name, until="2025-06-30", epsilon=None, rounds=2, **quick)
    first, second = Run.open(tmp_path / "a"), Run.open(tmp_path / "b")
    np.testing.assert_array_equal(first.adapter, second.adapter)
    assert not np.array_equal(first.adapter, first.prior.initial_adapter)


@pytest.mark.parametrize("writes", range(1, 9))
def test_a_run_killed_at_any_write_resumes_to_the_same_end(prices, tmp_path, quick, monkeypatch, writes):
    settings = quick | {"epsilon": None, "rounds": 2}
    whole = go(*set_up(prices, tmp_path / "whole", **settings))
    run, grid = set_up(prices, tmp_path / "broken", **settings)
    for node in grid.get_node_ids():
        grid.simulation.enrol(node)
    countdown = iter(range(writes - 1, -1, -1))

    def fsync(_):
        if next(countdown) == 0:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("os.fsync", fsync)
        go(run, grid)
    resumed = go(*set_up(prices, tmp_path / "broken", **settings))
    np.testing.assert_array_equal(resumed.adapter, whole.adapter)
    assert resumed.record.but(id=whole.record.id) == whole.record


@pytest.mark.parametrize(("strategy", "holds"), [("median", True), ("trimmed-mean", True), ("fedavg", False)])
def test_robust_strategies_hold_with_3_of_15_sites_sending_junk(tmp_path, plain, strategy, holds):
    def junk(_, replies):
        for reply in replies[:3]:
            reply.content["arrays"]["adapter"] = Array(np.full_like(adapters([reply])[0], 50))
            reply.content["metrics"]["num-examples"] = 10**9
        return replies

    run = go(*set_up(simulate_prices(years=1), tmp_path, meddle=junk, strategy=strategy, **plain))
    assert (np.abs(run.adapter - run.prior.initial_adapter).max() < 0.01) == holds


@pytest.mark.parametrize("spoil", [lambda array: array * np.nan, lambda array: array[1:], lambda array: array > 0])
def test_a_malformed_reply_is_left_out(prices, tmp_path, plain, spoil):
    def meddle(_, replies):
        replies[0].content["arrays"]["adapter"] = Array(spoil(adapters(replies)[0]))
        return replies

    run = go(*set_up(prices, tmp_path, meddle=meddle, **plain))
    assert run.record.history[0].sites == 3
    assert np.isfinite(run.adapter).all()


def test_a_run_is_not_overwritten_nor_resumed_as_something_else(prices, tmp_path, plain, make_bolt):
    def die(*_):
        raise Killed

    with pytest.raises(Killed):
        go(*set_up(prices, tmp_path, meddle=die, **plain))
    with pytest.raises(FedChronosError, match="already exists"):
        fedchronos.train(prices, tmp_path, **plain)
    with pytest.raises(FedChronosError, match="started with seed 0, not 1"):
        fedchronos.train(prices, tmp_path, resume=True, seed=1)
    with pytest.raises(FedChronosError, match="another base model"):
        fedchronos.train(prices, tmp_path, resume=True, model=make_bolt(1))
    with pytest.raises(FedChronosError, match="not those that the run started with"):
        fedchronos.train(prices.assign(price=prices["price"] + 1), tmp_path, resume=True)
    with Run.open(tmp_path).locked(), pytest.raises(FedChronosError, match="another process"):
        fedchronos.train(prices, tmp_path, resume=True)
    assert fedchronos.train(prices, tmp_path, resume=True).finished
