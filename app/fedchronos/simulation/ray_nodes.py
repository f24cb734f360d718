"""The Ray nodes under Flower's simulation runtime: a private one on this machine, or those of a running cluster."""

import os
import socket
import uuid
from collections import Counter
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import ray
from filelock import FileLock, Timeout
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_common.network.processes import OFFLINE_FLOWER

if TYPE_CHECKING:
    from fedchronos_client.simulation import Simulation

CONNECT_SECONDS = 10


class Job(NamedTuple):
    """What a worker needs to stand in for any site. It travels with each message, so the bulk is only referred to."""

    folder: Path
    device: str
    holdings: Any  # Ray's reference to the table of all sites, and the user's secret


@lru_cache(maxsize=1)
def simulation_of(job: Job) -> "Simulation":
    from fedchronos_client.simulation import Simulation

    table, secret = ray.get(job.holdings)
    return Simulation(Run.open(job.folder), table, job.device, secret)


class Tally:
    """Counts the messages that each node has answered."""

    def __init__(self) -> None:
        self._answered: Counter[str] = Counter()

    def add(self, node: str) -> None:
        self._answered[node] += 1

    def summary(self) -> str:
        return ", ".join(f"{count} on {node}" for node, count in sorted(self._answered.items()))


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


def start_private_node(cores: int) -> None:
    ray.init("local", num_cpus=cores, include_dashboard=False, _temp_dir=str(Path.home()))


def _require_head(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise FedChronosError(f"RAY_ADDRESS must be the head's HOST:PORT, or auto, not {address}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise FedChronosError(f"no Ray cluster answers at RAY_ADDRESS {address}: {error}") from error


def join_cluster(address: str, run: Run) -> list[str]:
    """Connect, and return the addresses of the nodes that will train, once each has shown that it can."""
    if address != "auto":
        _require_head(address)
    try:
        ray.init(address, runtime_env={"env_vars": OFFLINE_FLOWER})
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise FedChronosError(f"this machine is no node of a Ray cluster at {address}: {_last_line(error)}") from error
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    probe, inspect = run.folder / f".{uuid.uuid4().hex}.probe", ray.remote(num_cpus=0)(obstacle)
    try:
        with FileLock(probe):
            findings = [
                inspect.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                    probe, version("fedchronos")
                )
                for node in nodes
            ]
            for node, finding in zip(nodes, findings, strict=True):
                try:
                    cause = ray.get(finding)
                except RayError as error:
                    cause = _last_line(error)
                if cause:
                    raise FedChronosError(f"the Ray node {node['NodeManagerAddress']} cannot train: {cause}")
    finally:
        probe.unlink(missing_ok=True)
    return sorted(node["NodeManagerAddress"] for node in nodes)


def obstacle(probe: Path, release: str) -> str | None:
    """Say what keeps this node from training the run in whose folder another process has just locked ``probe``.

    A mere copy of the folder, or one without shared locks, would let a site release twice under one mask.
    """
    if (own := version("fedchronos")) != release:
        return f"it has FedChronos {own}, not {release}"
    if not probe.exists():
        return f"it does not share the folder {probe.parent}"
    try:
        with FileLock(probe, timeout=0):
            return f"the file system of {probe.parent} does not share its locks"
    except Timeout:
        pass
    try:
        run = Run.open(probe.parent)
        run.prior.base_model(run.record.versions.model)
    except FedChronosError as error:
        return str(error)
    return None


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
