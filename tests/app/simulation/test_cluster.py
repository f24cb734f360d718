"""``--engine flower`` on a Ray cluster."""

import re
import shutil
import socket
import subprocess
import tempfile
from importlib.metadata import version

import pytest
from filelock import FileLock
from flwr.app import Error, Message
from flwr.common.constant import ErrorCode

from fedchronos.simulation.flower import quiet_environment
from fedchronos.simulation.ray_nodes import join_cluster, obstacle
from fedchronos_client.ledger import Ledger
from fedchronos_client.simulation import site_home
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_server.app import SimulationGrid
from federating import go, set_up

# Only loopback is there, and every process ends with the script.
SANDBOX = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
# The second node has a secret of its own, and sees nothing of the folder `private`.
TWO_NODES = """
set -e
export RAY_AUTH_MODE=token RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1
ray get-auth-token --generate >/dev/null
ray start --head --node-ip-address 127.0.0.2 --port 6379 --num-cpus 1 --include-dashboard false --temp-dir "$RAY_TEMP"
XDG_STATE_HOME=$PWD/elsewhere bwrap --dev-bind / / --tmpfs "$PWD/private" \
    ray start --address 127.0.0.2:6379 --node-ip-address 127.0.0.3 --num-cpus 1
export RAY_ADDRESS=127.0.0.2:6379 TMPDIR=$PWD/private
fedchronos train private/prices.csv --engine flower --out private/run "$@" || true
fedchronos train private/prices.csv --engine flower --out run "$@"
"""


@pytest.mark.faults
@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_two_nodes_train_one_private_run_and_share_only_its_folder(prices, small_prior, tmp_path):
    (tmp_path / "private").mkdir()
    prices.to_csv(tmp_path / "private" / "prices.csv", index=False)
    options = ["--prior", small_prior, "--rounds", "6", "--local-steps", "1", "--device", "cpu"]
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets lie in it, and their paths are limited
        done = subprocess.run(
            [*SANDBOX, "bash", "-c", TWO_NODES, "-", *options],
            cwd=tmp_path,
            env=quiet_environment(tmp_path) | {"RAY_TEMP": short},
            capture_output=True,
            text=True,
            timeout=500,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "the Ray node 127.0.0.3 cannot train: it does not share the folder" in done.stderr
    assert Run.open(tmp_path / "private" / "run").record.privacy is None

    first, second = map(int, re.search(r"(\d+) on 127.0.0.2, (\d+) on 127.0.0.3", done.stderr).groups())
    assert first + second == 4 + 4 * 6
    assert min(first, second) > 4  # more than all four introductions, so each node has trained
    run = Run.open(tmp_path / "run")
    assert [(entry.sites, entry.used) for entry in run.record.history] == [(4, True)] * 6
    assert [len(Ledger(site_home(run, name)).entries()) for name in run.record.sites] == [6] * 4
    assert not (tmp_path / "elsewhere" / "fedchronos").exists()


def test_a_node_must_share_the_folder_its_locks_the_release_and_the_model(prices, tmp_path, quick, make_bolt):
    run, _ = set_up(prices, tmp_path, **quick)
    probe, release = tmp_path / "probe", version("fedchronos")
    assert "does not share the folder" in obstacle(probe, release)
    probe.touch()
    assert "does not share its locks" in obstacle(probe, release)
    with FileLock(probe):
        assert obstacle(probe, release) is None
        assert "not 0.0.0" in obstacle(probe, "0.0.0")
        run.note(versions=run.record.versions.but(model=str(make_bolt(1))))
        assert "another base model" in obstacle(probe, release)


def test_an_address_without_a_cluster_is_refused_at_once():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for given, cause in ((address, "no Ray cluster answers"), (f"ray://{address}", "HOST:PORT")):
            with pytest.raises(FedChronosError, match=cause):
                join_cluster(given, None)


def test_a_lost_worker_stops_the_run_and_drops_no_site(prices, tmp_path, quick):
    def lose(_, replies):
        return [*replies[:-1], Message(Error(ErrorCode.UNKNOWN, "the actor died"), reply_to=grid.sent[-1])]

    run, grid = set_up(prices, tmp_path, meddle=lose, **quick)
    with pytest.raises(FedChronosError, match="--resume continues the run: the actor died"):
        go(run, SimulationGrid(grid))
    record = go(*set_up(prices, tmp_path, **quick)).record
    assert (record.dropped, record.rounds_done, record.privacy.releases) == ([], 3, 3)
