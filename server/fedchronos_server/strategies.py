"""Flower's strategies, as a run's settings choose them, and the check of a reply before they see it."""

import math
from typing import Any

import numpy as np
from flwr.app import Message
from flwr.serverapp.strategy import FedAvg, FedMedian, FedProx, FedTrimmedAvg, Strategy

from fedchronos_common import protocol
from fedchronos_common.settings import TrainSettings

TRIMMED_SHARE = 0.2
# The cohort is fixed before a strategy is asked, so it must never wait for more nodes.
_EVERYONE: dict[str, Any] = {"min_train_nodes": 1, "min_evaluate_nodes": 1, "min_available_nodes": 1}


def build_strategy(settings: TrainSettings) -> Strategy:
    match settings.strategy:
        case "fedavg":
            return FedAvg(**_EVERYONE)
        case "fedprox":
            return FedProx(proximal_mu=settings.proximal_mu, **_EVERYONE)
        case "median":
            return FedMedian(**_EVERYONE)
        case "trimmed-mean":
            return FedTrimmedAvg(beta=TRIMMED_SHARE, **_EVERYONE)


def examples(reply: Message) -> Any:
    return reply.content.metric_records[protocol.METRICS][protocol.EXAMPLES]


def mean_loss(replies: list[Message]) -> float:
    losses: Any = [reply.content.metric_records[protocol.METRICS][protocol.LOSS] for reply in replies]
    return float(np.average(losses, weights=list(map(examples, replies))))


def well_formed(reply: Message, like: np.ndarray | None, metrics: set[str]) -> bool:
    """Tell whether a reply has just these finite ``metrics``, and a finite array of the shape and type of ``like``."""
    records = {name for name, wanted in ((protocol.ARRAYS, like is not None), (protocol.METRICS, metrics)) if wanted}
    if set(reply.content) != records:
        return False
    try:
        numbers: Any = reply.content.metric_records[protocol.METRICS] if metrics else {}
        if set(numbers) != metrics or not all(math.isfinite(number) and number >= 0 for number in numbers.values()):
            return False
        if like is None:
            return True
        ((name, stored),) = reply.content.array_records[protocol.ARRAYS].items()
        array = stored.numpy()
    except Exception:  # NumPy raises errors of many kinds on junk bytes
        return False
    return (name, array.shape, array.dtype) == (protocol.ADAPTER, like.shape, like.dtype) and bool(
        np.isfinite(array).all()
    )
