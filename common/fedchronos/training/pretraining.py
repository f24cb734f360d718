"""Building a prior from public prices: seasons, then the head, the starter adapter and the private directions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.head import HEAD_DAYS, Head
from fedchronos.forecasting.loss import forecast_loss
from fedchronos.forecasting.recipes import Anchored, Batch
from fedchronos.forecasting.summary import summarise
from fedchronos.kinds import KindName
from fedchronos.models.backbone import Backbone, load_backbone, require_trainable
from fedchronos.models.source import ModelSource, find_model
from fedchronos.prior import Prior, PriorCard
from fedchronos.progress import progress
from fedchronos.settings import PretrainSettings
from fedchronos.training.archive import HIDDEN_CURVES, Archive
from fedchronos.training.curriculum import Pool
from fedchronos.training.starter import PRETEND_BATCH, fit_directions, fit_starters, pretend_sites, provenance, schedule

# An archive holds few price cycles. Showing some windows upside down keeps their accidents from being learned.
MIRRORED = 0.15
HEAD_BATCH, HEAD_RATE, HEAD_DECAY, HEAD_RESTRAINT = 512, 3e-3, 1.0, 0.4
CORE_RANK, CORE_CLIP = 4, 0.5


def _signs(count: int, generator: np.random.Generator) -> Tensor:
    return torch.from_numpy(np.where(generator.random((count, 1)) < MIRRORED, -1, 1)).float()


def fit_head(archive: Archive, steps: int, generator: np.random.Generator) -> Head:
    head = Head()
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=HEAD_DECAY, fused=True)
    for step, rate in enumerate(progress(schedule(HEAD_RATE, steps), "Head")):
        # Neighbouring days teach the same, so each step takes some of them, and fewer of the distant ones.
        days = torch.cat([torch.arange(1 + step % 3, 65, 3), torch.arange(65 + step % 16, HEAD_DAYS + 1, 16)])
        windows, sign = archive.sample(HEAD_BATCH, generator), _signs(HEAD_BATCH, generator)
        summary = summarise(windows).mirrored(sign)
        target = windows.moves(HEAD_DAYS)[:, days - 1] * sign
        quantiles, departure = head(summary, days)
        optimiser.zero_grad()
        (
            forecast_loss(quantiles, target, summary.scale, windows.has_curve, days).mean() + HEAD_RESTRAINT * departure
        ).backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 0.3)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return head.requires_grad_(False).eval()


def _draw(recipe: Anchored, archive: Archive, count: int, generator: np.random.Generator) -> tuple[Batch, np.ndarray]:
    windows = archive.sample(count, generator)
    return recipe.mirrored(recipe.batch(windows, None), _signs(count, generator)), archive.panel.owner[windows.reports]


def _pretend_sites(
    recipe: Anchored, archive: Archive, sites: int, generator: np.random.Generator
) -> list[Iterator[Batch]]:
    owners = archive.panel.owner[archive.reports]

    def batches(series: int, own: np.random.Generator) -> Iterator[Batch]:
        reports, hidden = archive.reports[owners == series], np.full(PRETEND_BATCH, own.random() < HIDDEN_CURVES)
        while True:
            yield recipe.batch(archive.windows(own.choice(reports, PRETEND_BATCH), hidden), None)

    return list(map(batches, archive.panel.owner[archive.draw(sites, generator)], generator.spawn(sites)))


def blank_prior(
    source: ModelSource,
    backbone: Backbone,
    *,
    context: int,
    plain: bool,
    seed: int,
    core: bool,
    kind: KindName = "prices",
) -> Prior:
    """Make the prior that knows nothing.

    Its directions are the entries of one small core that all modules share, between frozen factors: the leading
    singular vectors of each module's own weights (as in LoRA-XS). Without ``core`` it keeps PEFT's random start.
    """
    layout = backbone.layout
    starter = layout.fresh(seed)
    directions = np.zeros((CORE_RANK**2 if core else 0, layout.size), dtype=np.float32)
    for number, (module, _, _) in enumerate(layout.modules if core else ()):
        left, _, right = (part.cpu().numpy() for part in torch.linalg.svd(backbone.base_weight(module)))
        list(layout.factors(starter).values())[2 * number][:] = right[: layout.rank]
        for direction, (row, column) in zip(directions, np.ndindex(CORE_RANK, CORE_RANK), strict=True):
            list(layout.factors(direction).values())[2 * number + 1][:, column] = left[:, row]
    card = PriorCard(
        kind=kind,
        model=source.name,
        model_sha256=source.sha256,
        layout=layout,
        plain=plain,
        context=context,
        clip=CORE_CLIP,
    )
    return Prior(card, starter, (directions / np.sqrt(len(layout.modules) or 1)).astype(np.float16), {})


def build_prior(prices: pd.DataFrame, simulated: pd.DataFrame | None, settings: PretrainSettings, device: str) -> Prior:
    """Simulated prices teach the starter adapter alone: seasons, head and directions come from real ones."""
    if settings.tuning == "full":
        raise FedChronosError("--tuning full is for building loads; a prior for prices is tuned through LoRA")
    source = find_model(settings.model)
    backbone = load_backbone(source, device, training=True)
    require_trainable(backbone.layout)
    archive, generator = Archive(prices, backbone.horizon), np.random.default_rng(settings.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        head = fit_head(archive, settings.steps, generator)
    alone, recipe = (Anchored(backbone, head, settings.context, alone=way) for way in (True, False))
    made_up = None if simulated is None else partial(_draw, alone, Archive(simulated, backbone.horizon))
    pool = Pool.drawn(alone, partial(_draw, alone, archive), made_up, settings)
    (starter,) = fit_starters(alone, [pool.batches(settings.curriculum)], settings)
    directions, clip = fit_directions(
        recipe, starter, _pretend_sites(recipe, archive, pretend_sites(settings), generator)
    )
    card = PriorCard(
        model=source.name,
        model_sha256=source.sha256,
        until=np.datetime64(archive.until, "D").item(),
        context=settings.context,
        clip=clip,
        built_with=provenance(settings, pool),
        seasons=archive.seasons,
        layout=backbone.layout,
    )
    arrays = {name: weights.numpy() for name, weights in head.state_dict().items()}
    return Prior(card, starter, directions, arrays)
