"""Running a federation in a test, with a hand on the messages."""

from fedchronos.simulation.local import LocalGrid
from fedchronos_client.simulation import Simulation
from fedchronos_common.tasks.task import LAST_DAY
from fedchronos_common.training.factory import resume_run
from fedchronos_server.rounds import federate


class Killed(BaseException):
    """Stands for the death of the process: nothing in the product catches it."""


class TappedGrid(LocalGrid):
    """Records each exchange, and lets ``meddle(number, replies)`` change the replies of the n-th training exchange."""

    def __init__(self, simulation, meddle=None):
        super().__init__(simulation)
        self.meddle, self.sent, self.received, self.trainings = meddle, [], [], 0

    def send_and_receive(self, messages, *, timeout=None):
        messages = list(messages)
        replies = super().send_and_receive(messages)
        self.sent += messages
        self.received += replies
        replies.sort(key=lambda reply: reply.metadata.src_node_id)
        if messages[0].metadata.message_type == "train":
            self.trainings += 1
            if self.meddle:
                return self.meddle(self.trainings, replies)
        return replies


def set_up(prices, folder, *, prior, meddle=None, **settings):
    run = resume_run(folder, {"until": LAST_DAY} | settings, str(prior))
    return run, TappedGrid(Simulation(run, prices), meddle)


def go(run, grid):
    federate(grid, run, len(grid.get_node_ids()), 60)
    return run
