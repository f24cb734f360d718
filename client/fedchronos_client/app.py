"""The ClientApp of a simulation. Torch is imported only once a message arrives."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from fedchronos_common.errors import FedChronosError
from fedchronos_common.protocol import Refusal

if TYPE_CHECKING:
    from fedchronos_client.simulation import Simulation

app = ClientApp()


# One process serves many nodes in turn, so the model and the prices are kept for all of them.
@lru_cache(maxsize=1)
def _simulation(flower_run: int, out: str, data: str, dates: str, device: str, nodes: int) -> "Simulation":
    from fedchronos_client.simulation import Simulation
    from fedchronos_common.artifacts.runs import Run
    from fedchronos_common.data.reading.options import ReadOptions
    from fedchronos_common.tasks.prices.simulated import simulate_prices
    from fedchronos_common.tasks.reading import read_series

    try:
        table = read_series([data], ReadOptions(dates=dates or None))[0] if data else simulate_prices(markets=nodes)
    except FedChronosError as error:  # its text may quote prices
        raise FedChronosError(f"{data} cannot be read; `fedchronos prepare` on it says why") from error
    simulation = Simulation(Run.open(Path(out)), table, device or "auto")
    if (sites := len(simulation.names)) != nodes:
        raise FedChronosError(f'there are {sites} sites: pass --federation-config "num-supernodes={sites}"')
    return simulation


def answer_from(simulation: Callable[[], "Simulation"], message: Message, context: Context) -> Message:
    try:
        return simulation().answer([int(context.node_config["partition-id"])], [message])[0]
    except (FedChronosError, OSError) as error:
        # These arise in setting a simulation up, and go to the person who holds all its files anyway.
        return Message(Error(Refusal.SITE_FAULT, str(error)), reply_to=message)


def answer(message: Message, context: Context) -> Message:
    out, data, dates, device = (str(context.run_config.get(name, "")) for name in ("out", "data", "dates", "device"))
    nodes = int(context.node_config["num-partitions"])
    return answer_from(partial(_simulation, context.run_id, out, data, dates, device, nodes), message, context)


for register in (app.query, app.train, app.evaluate):
    register()(answer)
