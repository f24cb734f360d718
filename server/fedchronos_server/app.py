"""The ServerApp: starts or reopens the run that Flower's run config describes, and takes it to its end."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flwr.app import Context, Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid, ServerApp

from fedchronos_common.errors import FedChronosError
from fedchronos_common.progress import show_progress
from fedchronos_common.settings import TrainSettings
from fedchronos_common.tasks.task import LAST_DAY
from fedchronos_common.training.factory import resume_run, start_run
from fedchronos_server.rounds import federate

# Flower's simulation runtime answers or fails by itself, and a round of many sites on few cores can take hours.
SIMULATION_TIMEOUT = 12 * 3600
log = logging.getLogger(__name__)
app = ServerApp()


class SimulationGrid:
    """Flower's grid, but a lost worker stops the run. It stood in for many sites, which would all be dropped."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.get_node_ids = grid, grid.get_node_ids

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float) -> list[Message]:
        replies = list(self._grid.send_and_receive(messages, timeout=timeout))
        for reply in replies:
            if reply.has_error() and reply.error.code == ErrorCode.UNKNOWN:
                cause = str(reply.error.reason).partition("\n")[0]
                raise FedChronosError(f"a Ray worker was lost, and --resume continues the run: {cause}")
        return replies


@app.main()
def main(grid: Grid, context: Context) -> None:
    show_progress()
    config: dict[str, Any] = {
        name.replace("-", "_"): value for name, value in context.run_config.items() if value != ""
    }
    choices = {name: value for name, value in config.items() if name in TrainSettings.model_fields}
    if config.get("no_privacy"):
        choices["epsilon"] = None
    if "data" not in config:
        log.info("No data is named, so the prices are simulated.")
        choices.setdefault("until", LAST_DAY)
    elif "until" not in config and not config.get("resume"):
        raise FedChronosError("the server never sees the prices, so the run config must give their last day as `until`")
    start = resume_run if config.get("resume") else start_run
    run = start(Path(config["out"]), choices, config.get("prior"), config.get("model"))
    watched: Any = SimulationGrid(grid)
    federate(watched, run, 1, SIMULATION_TIMEOUT)
    log.info("The run is in %s", run.folder)
