"""The default engine: Flower's messages go to the sites in this process, without Ray."""

import logging
import math
from collections.abc import Iterable
from typing import Any

from flwr.app import Message
from flwr.supercore.task_identity import TaskIdentity

from fedchronos_client.simulation import Simulation
from fedchronos_common.artifacts.runs import Run
from fedchronos_server.rounds import federate


class LocalGrid:
    """The two methods of Flower's ``Grid`` that the server uses."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        logging.getLogger("flwr").setLevel(logging.WARNING)
        # Flower stamps each message with these, and only its own runtimes set them.
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1

    def get_node_ids(self) -> list[int]:
        return list(range(len(self.simulation.names)))

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        sent = list(messages)
        return self.simulation.answer([message.metadata.dst_node_id for message in sent], sent)


def train_locally(run: Run, simulation: Simulation) -> None:
    grid: Any = LocalGrid(simulation)
    federate(grid, run, len(simulation.names), math.inf)
