"""The parts of a prior that both kinds of series have: a starter adapter, and the directions of private training."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np
from pydantic import JsonValue

from fedchronos.cores import in_groups
from fedchronos.forecasting.recipes import Batch
from fedchronos.progress import progress
from fedchronos.settings import PretrainSettings
from fedchronos.training.curriculum import Pool
from fedchronos.training.trainer import Objective, train

DIRECTIONS, PRETEND_STEPS, PRETEND_BATCH, PRETEND_RATE = 8, 4, 32, 3e-4
MOST_PRETEND_SITES = 100
CLIP_IN_USUAL_UPDATES = 3


def schedule(peak: float, steps: int) -> list[float]:
    """Rise for a tenth of the steps, then fall along a cosine."""
    done = (np.arange(steps) + 0.5) / steps
    return list(peak * np.minimum(10 * done, 1) * (1 + np.cos(np.pi * done)) / 2)


def fit_starters(recipe: Objective, streams: Sequence[Iterator[Batch]], settings: PretrainSettings) -> np.ndarray:
    """Train an adapter on each stream, all from one start."""
    fresh = recipe.backbone.layout.fresh(settings.seed)
    rates = progress(schedule(settings.learning_rate, settings.steps), "Starter adapter")
    return fresh + train(recipe, fresh, streams, rates)[0]


def pretend_sites(settings: PretrainSettings) -> int:
    return int(np.clip(settings.steps // 6, DIRECTIONS, MOST_PRETEND_SITES))


def fit_directions(
    recipe: Objective, starter: np.ndarray, sites: Sequence[Iterator[Batch]]
) -> tuple[np.ndarray, float]:
    """Let single public series pretend to be sites; return their updates' main directions, and a clip."""
    bar = progress(sites, "Directions")

    def pretend(streams: Sequence[Iterator[Batch]]) -> list[np.ndarray]:
        updates, _ = train(recipe, starter, streams, [PRETEND_RATE] * PRETEND_STEPS)
        bar.update(len(streams))
        return list(updates)

    with bar:
        updates = np.stack(in_groups(pretend, sites, recipe.backbone.device, PRETEND_BATCH))
    directions = np.linalg.svd(updates, full_matrices=False)[2][:DIRECTIONS]
    usual = float(np.median(np.linalg.norm(updates @ directions.T, axis=1)))
    return directions.astype(np.float16), round(CLIP_IN_USUAL_UPDATES * usual, 4)


def provenance(settings: PretrainSettings, pool: Pool) -> dict[str, JsonValue]:
    found: dict[str, JsonValue] = {"simulated_windows": pool.simulated}
    if settings.curriculum == "contrastive":
        found["encoder_rank_correlation"] = pool.encoder_correlation
    return {"fedchronos": version("fedchronos")} | settings.model_dump(exclude={"context"}) | found
