"""Which round's adapter a run keeps, and when it has trained enough."""

from typing import Any

import numpy as np
from flwr.app import MessageType

from fedchronos_common import protocol
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.settings import ROBUST_STRATEGIES
from fedchronos_server.membership import Membership
from fedchronos_server.strategies import examples


class KeepLatest:
    """With noise on, no loss may leave a site, so every round is taken."""

    def start(self, adapter: np.ndarray) -> None:
        pass

    def judge(self, adapter: np.ndarray) -> tuple[bool, dict[str, Any]]:
        """Tell whether to keep a round's adapter, and return what the run's record should say of it."""
        return True, {}

    def reason_to_stop(self) -> str | None:
        return None


class EarlyStopping(KeepLatest):
    """Keeps the round with the least loss on the sites' held-back days."""

    def __init__(self, run: Run, members: Membership) -> None:
        self.run, self.members = run, members

    def _loss(self, adapter: np.ndarray) -> float | None:
        messages = self.members.cohort.address(MessageType.EVALUATE, self.run.request(), adapter)
        replies = self.members.ask(messages, None, {protocol.EXAMPLES, protocol.LOSS}).values()
        judges: list[Any] = [reply.content.metric_records[protocol.METRICS] for reply in replies if examples(reply)]
        if not judges:
            return None
        losses, weights = ([judge[name] for judge in judges] for name in (protocol.LOSS, protocol.EXAMPLES))
        # A robust strategy would be pointless if one site could still choose the round with its loss.
        robust = self.run.record.settings.strategy in ROBUST_STRATEGIES
        return float(np.median(losses) if robust else np.average(losses, weights=weights))

    def start(self, adapter: np.ndarray) -> None:
        if not self.run.record.validation_losses:
            self.run.note(validation_losses=[self._loss(adapter)])

    def judge(self, adapter: np.ndarray) -> tuple[bool, dict[str, Any]]:
        losses, loss = self.run.record.validation_losses, self._loss(adapter)
        best = losses[self.run.record.adapter_round]
        return loss is None or best is None or loss < best, {"validation_losses": [*losses, loss]}

    def reason_to_stop(self) -> str | None:
        record = self.run.record
        if record.rounds_done - record.adapter_round < record.settings.patience:
            return None
        return f"the held-back days stopped improving after round {record.adapter_round}"
