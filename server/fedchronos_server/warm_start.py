"""Starting a run from an earlier run's adapter, without bending its dates or its guarantee."""

import numpy as np

from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.artifacts.runs import Ancestry, Run, RunRecord
from fedchronos_common.errors import FedChronosError
from fedchronos_common.settings import TrainSettings


def total_cost(record: RunRecord) -> float | None:
    """Return the cost of all releases that went into a run's adapter; None if anything went in without privacy."""
    earlier = record.ancestry.cost if record.ancestry else 0.0
    if earlier is None or not record.settings.private:
        return None
    return earlier + record.cost


def warm_start(earlier: Run, settings: TrainSettings, prior: Prior) -> tuple[np.ndarray, Ancestry]:
    record, name = earlier.record, earlier.folder.name
    if not record.finished:
        raise FedChronosError(f"run {name} is unfinished: resume it first")
    if record.versions.prior != prior.fingerprint:
        raise FedChronosError(f"run {name} started from another prior")
    if settings.private and total_cost(record) is None:
        raise FedChronosError(f"run {name} had no privacy, so no run that starts from it can be private")
    # A run's dates then cover all its ancestors', and nothing is scored on days that one of them has seen.
    if settings.until < record.settings.until or settings.trained_until < record.settings.trained_until:
        raise FedChronosError(
            f"run {name} has seen prices up to {record.settings.until}, and trained on them up to "
            f"{record.settings.trained_until}: a run that starts from it needs a later --until"
        )
    runs = (*(record.ancestry.runs if record.ancestry else ()), record.id)
    return earlier.adapter, Ancestry(runs=runs, cost=total_cost(record))
