import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import fedchronos
from fedchronos.simulation.flower import quiet_environment
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from federating import Killed, go, set_up

MARK = "FEDCHRONOS_TEST_MARK"


def marked_processes(mark):
    """Find what this test started, by a variable that only its descendants inherit."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(MARK) == mark:
                found.append(process)
    return found


def test_both_engines_give_the_same_adapter_and_nothing_stays_behind(prices, tmp_path, quick, monkeypatch):
    monkeypatch.setenv(MARK, str(tmp_path))
    for engine in ("local", "flower"):
        fedchronos.train(prices, tmp_path / engine, engine=engine, epsilon=None, held_back_days=0, rounds=2, **quick)
    local, flower = Run.open(tmp_path / "local"), Run.open(tmp_path / "flower")
    np.testing.assert_array_equal(local.adapter, flower.adapter)
    assert not np.array_equal(local.adapter, local.prior.initial_adapter)
    assert not marked_processes(str(tmp_path))


def test_a_run_that_fails_on_flower_names_its_cause(prices, tmp_path, quick):
    def die(*_):
        raise Killed

    with pytest.raises(Killed):
        go(*set_up(prices, tmp_path, meddle=die, **quick))
    with pytest.raises(FedChronosError, match="not those that the run started with"):
        fedchronos.train(prices.assign(price=prices["price"] + 1), tmp_path, resume=True, engine="flower")


def test_a_bare_flwr_run_trains_privately(tmp_path, small_prior):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = quiet_environment(tmp_path) | {"FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": str(port), MARK: str(tmp_path)}
    config = f"out='{tmp_path / 'run'}' prior='{small_prior}' rounds=1 local-steps=1"
    command = [Path(sys.executable).with_name("flwr"), "run", ".", "--stream", "--run-config", config]
    try:
        done = subprocess.run(
            [*command, "--federation-config", "num-supernodes=3 client-resources-num-cpus=1"],
            cwd=Path(__file__).parents[3],
            env=environment,
            capture_output=True,
            text=True,
            timeout=400,
        )
    finally:
        for process in marked_processes(str(tmp_path)):
            with suppress(psutil.Error):
                process.kill()
    assert (tmp_path / "run").exists(), done.stdout + done.stderr
    record = Run.open(tmp_path / "run").record
    assert (record.finished, len(record.sites), record.privacy.releases) == ("all rounds are done", 3, 1)
