"""Differentially private FedAvg or FedProx (McMahan et al.), with equal weights and noise that the sites add."""

from collections.abc import Iterable

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedchronos import protocol
from fedchronos.privacy.release import open_sum, shrinkage
from fedchronos.protocol import Request


class SecureSum(Strategy):
    """Lets ``inner`` address the sites, and replaces its averaging: only the sum of a whole cohort can be read."""

    def __init__(self, inner: Strategy, directions: np.ndarray) -> None:
        self.inner, self.directions = inner, directions.astype(np.float32)

    def summary(self) -> None:
        self.inner.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        plan = Request.model_validate_json(str(config[protocol.REQUEST])).release
        if plan is None:
            raise ValueError("a private round needs a release plan")
        self._plan, self._adapter = plan, arrays[protocol.ADAPTER].numpy()
        return self.inner.configure_train(server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        sealed = [reply.content.array_records[protocol.ARRAYS][protocol.ADAPTER].numpy() for reply in replies]
        total = open_sum(sealed, self._plan) if len(sealed) == len(self._plan.cohort) else None
        if total is None:
            return None, None
        mean = shrinkage(self._plan, len(total)) * total / len(sealed)
        adapter = self._adapter + mean.astype(np.float32) @ self.directions
        return ArrayRecord({protocol.ADAPTER: Array(adapter)}), None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask for nothing: a loss would be a release of its own."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return None
