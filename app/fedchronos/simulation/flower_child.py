"""What ``train_on_flower`` starts: the two apps of ``flwr run``, with no SuperLink to outlive them."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import ray
import torch
from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.simulation import run_simulation

from fedchronos.simulation.ray_nodes import (
    Job,
    Tally,
    cluster_address,
    join_cluster,
    simulation_of,
    start_private_node,
)
from fedchronos_client.app import answer_from
from fedchronos_client.simulation import user_secret
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_common.models.backbone import choose_device
from fedchronos_common.progress import show_progress
from fedchronos_server.app import main as serve

log = logging.getLogger("fedchronos")
GPU_SHARE = 0.25


class _Relay(logging.Handler):
    def __init__(self, parent: TextIO) -> None:
        super().__init__()
        self.parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        print(json.dumps([record.levelno, record.getMessage()]), file=self.parent, flush=True)


def _die_with_parent(prices: Path) -> None:
    os.read(0, 1)
    prices.unlink(missing_ok=True)
    os.killpg(0, signal.SIGKILL)


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except (FedChronosError, OSError) as error:
        log.critical("%s", error)


def _simulate(sites: int, config: dict[str, Any]) -> None:
    folder, on_gpu = Path(config["out"]), choose_device(config["device"]).type == "cuda"
    tally: Any = None
    if address := cluster_address():
        log.info("Training on the Ray cluster's nodes %s", ", ".join(join_cluster(address, Run.open(folder))))
        tally = ray.remote(num_cpus=0)(Tally).remote()
    else:
        start_private_node(min(sites, torch.get_num_threads()))
    job = Job(folder, config["device"] if on_gpu else "cpu", ray.put((pd.read_parquet(config["data"]), user_secret())))

    def answer(message: Message, context: Context) -> Message:
        if tally is not None:
            tally.add.remote(ray.util.get_node_ip_address())
        return answer_from(partial(simulation_of, job), message, context)

    client, server = ClientApp(), ServerApp()
    for register in (client.query, client.train, client.evaluate):
        register()(answer)

    @server.main()
    def _(grid: Grid, context: Context) -> None:
        with _reporting_failure():
            serve(grid, Context(context.run_id, context.node_id, context.node_config, context.state, config))
            if tally is not None:
                log.info("Messages answered: %s", ray.get(tally.summary.remote()))

    backend: Any = {"client_resources": {"num_cpus": 1, "num_gpus": GPU_SHARE if on_gpu else 0}}
    run_simulation(server, client, sites, backend_config=backend)


def main(sites: int, config: dict[str, Any]) -> None:
    # The parent's pipe moves to a descriptor of its own, so that nothing that Ray prints or starts can reach it.
    show_progress(_Relay(os.fdopen(os.dup(1), "w")))
    os.dup2(2, 1)
    threading.Thread(target=_die_with_parent, args=[Path(config["data"])], daemon=True).start()
    with _reporting_failure():
        _simulate(sites, config)


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]))
