"""A site: the only code that sees its data. It trains on them, and lets nothing leave but through its gate."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import torch

from fedchronos_client.gate import PrivacyGate
from fedchronos_client.ledger import refusal_for
from fedchronos_common.artifacts.base_model import ModelSource
from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.errors import OUT_OF_MEMORY, FedChronosError, is_out_of_memory
from fedchronos_common.models.backbone import Backbone
from fedchronos_common.models.cores import in_groups
from fedchronos_common.models.loading import load_trainable
from fedchronos_common.privacy.release import clipped, gaussian
from fedchronos_common.protocol import LocalTrainConfig, Refusal, RefusedError, Reply, Request, site_id
from fedchronos_common.tasks import task_named
from fedchronos_common.tasks.recipe import Batch
from fedchronos_common.tasks.statistic import packed
from fedchronos_common.tasks.task import LAST_DAY
from fedchronos_common.training.dataset import SiteDataset
from fedchronos_common.training.trainer import train

Answer = Reply | Refusal
Result = TypeVar("Result")
# AdamW moves an entry by about the learning rate a step, and by 3.2 times that at the very most.
LARGEST_STEP = 4
# A ledger mostly waits for the disk, so simulated sites write theirs side by side, while others train.
LEDGERS_AT_ONCE = 8
# Preparing this many windows takes only twice as long as 32, and a GPU waits for it.
WINDOWS_AT_ONCE = 128
log = logging.getLogger(__name__)


@dataclass
class Model:
    """The prior and its backbone, loaded once for all the sites of a process."""

    prior: Prior
    backbone: Backbone

    @classmethod
    def load(cls, prior: Prior, source: ModelSource, device: str) -> "Model":
        return cls(prior, load_trainable(source, device, prior.card.layout.lora))

    @cached_property
    def subspace(self) -> torch.Tensor:
        return torch.tensor(self.prior.subspace, dtype=torch.float32, device=self.backbone.device)

    def dry_run(self, config: LocalTrainConfig) -> None:
        """Take a step on made-up series. A private run hides a failure to train, so it must show beforehand."""
        table = task_named(self.prior.card.kind).dry_run_table()
        dataset = SiteDataset.of(table, self.prior, self.backbone, config.but(until=LAST_DAY, held_back_days=0))
        assert dataset is not None
        try:
            train(
                dataset.recipe,
                self.prior.initial_adapter,
                [dataset.batches(config.batch_size, [0])],
                [config.learning_rate],
            )
        except (RuntimeError, MemoryError) as error:
            cause = OUT_OF_MEMORY if is_out_of_memory(error) else error
            raise FedChronosError(f"this machine cannot take a training step with these settings: {cause}") from error


@dataclass(eq=False)
class _Order:
    """A request with its adapter. What follows from those alone is worked out once, however many sites answer."""

    request: Request
    adapter: np.ndarray

    @cached_property
    def digest(self) -> bytes:
        return self.request.digest(self.adapter)

    @cached_property
    def finite(self) -> bool:
        return self.adapter.dtype == np.float32 and bool(np.isfinite(self.adapter).all())


@dataclass(eq=False)
class Site:
    name: str
    table: pd.DataFrame
    model: Model
    gate: PrivacyGate
    _datasets: dict[LocalTrainConfig, SiteDataset | None] = field(default_factory=dict, init=False)

    def train(self, request: Request, adapter: np.ndarray) -> Answer:
        return train_sites([self], request, adapter)[0]

    def evaluate(self, request: Request, adapter: np.ndarray) -> Answer:
        return self._judge(_Order(request, adapter))

    def _judge(self, order: _Order) -> Answer:
        """Report the loss on the held-back days. It carries no noise, so no private request gets it."""
        request = order.request

        def judge() -> Reply:
            self._admit(order)
            if request.release or request.paper_noise:
                raise RefusedError(Refusal.NOT_PRIVATE)
            dataset = self.dataset(request.config)
            windows, loss = dataset.held_back_loss(order.adapter) if dataset else (0, 0.0)
            return Reply(examples=windows, loss=loss)

        return self._guarded(judge)

    def _guarded(self, work: Callable[[], Result]) -> Result | Refusal:
        """Turn any failure into a fixed code: an exception's text may hold prices, so it stays in the site's log."""
        try:
            return work()
        except RefusedError as error:
            return error.refusal
        except Exception as error:
            log.error("%s: %s", self.name, error)
            return refusal_for(error)

    def _admit(self, order: _Order) -> None:
        request, prior = order.request, self.model.prior
        self.gate.admit(request)
        if (request.model, request.prior) != (prior.card.model_sha256, prior.fingerprint):
            raise RefusedError(Refusal.OTHER_MODEL)
        fits = order.adapter.shape == prior.initial_adapter.shape and order.finite
        if not fits or (request.release and (request.config.steps is None or not len(prior.subspace))):
            raise RefusedError(Refusal.BAD_REQUEST)

    def dataset(self, config: LocalTrainConfig) -> SiteDataset | None:
        if config not in self._datasets:
            self._datasets = {config: SiteDataset.of(self.table, self.model.prior, self.model.backbone, config)}
        return self._datasets[config]

    def _statistics(self, config: LocalTrainConfig) -> np.ndarray:
        """Return what is released beside the update. A failure gives zeros, since it too depends on the data."""
        prior = self.model.prior
        if (statistic := task_named(prior.card.kind).statistic(prior, config.crops)) is None:
            return np.zeros(0)
        try:
            dataset = self.dataset(config)
            return statistic.of(dataset.line, dataset.train_until) if dataset else np.zeros(statistic.size)
        except Exception as error:
            log.error("%s could not work out its seasons: %s", self.name, error)
            return np.zeros(statistic.size)

    def _before_training(self, order: _Order) -> Answer | None:
        def check() -> Reply | None:
            self._admit(order)
            return self.gate.earlier_reply(order.request, order.digest) if order.request.release else None

        return self._guarded(check)

    def _after_training(self, order: _Order, learned: Reply | None) -> Answer:
        """Check what was learned, of which None is a failure, and make it fit to leave."""
        request, adapter = order.request, order.adapter
        size = len(self.model.prior.subspace if request.release else adapter)
        update, statistics = learned.array if learned else None, self._statistics(request.config)
        if update is not None and not (update.shape == (size,) and np.isfinite(update).all()):
            update = None
        if request.release:
            # Whether training worked depends on the prices, so a failure must look like any other release.
            signal = np.zeros(size) if update is None else update
            if len(statistics):
                signal = packed(signal, statistics, request.release.clip)
            return self._guarded(lambda: self.gate.release(request, order.digest, signal)) or Refusal.SITE_FAULT
        if learned is None or update is None:
            return Refusal.SITE_FAULT if learned is None else Refusal.BAD_UPDATE
        if noise := request.paper_noise:
            update = clipped(update, noise.clip) + noise.clip * noise.noise_multiplier * gaussian(
                size, self.gate.entropy
            )
            learned = learned._replace(loss=None)
        return learned._replace(array=np.append(adapter + update, statistics).astype(np.float32))


def _batches(dataset: SiteDataset, config: LocalTrainConfig, seed: Sequence[int]) -> Iterator[Batch]:
    """Prepare several steps' windows in one go, unless the config counts in epochs, whose ends must be kept."""
    size = config.batch_size
    steps = max(min(config.steps or 1, WINDOWS_AT_ONCE // size), 1)
    for several in dataset.batches(steps * size, seed):
        for first in range(0, steps * size, size):
            yield {name: values[first : first + size] for name, values in several.items()}


def _learn(sites: Sequence[Site], request: Request, adapter: np.ndarray) -> list[Reply]:
    """Train sites that share a model in one pass."""
    config, model = request.config, sites[0].model
    subspace = model.subspace if request.release else None
    nothing = Reply(np.zeros(len(adapter if subspace is None else subspace), dtype=np.float32), examples=0, loss=0.0)
    learned = dict.fromkeys(sites, nothing)
    datasets = {site: dataset for site in sites if (dataset := site.dataset(config)) and len(dataset.observations)}
    if not datasets:
        return list(learned.values())
    seeds = [[config.seed, request.round, int(site_id(site.name), 16)] for site in datasets]
    stops = [dataset.steps(config) for dataset in datasets.values()]
    updates, losses = train(
        next(iter(datasets.values())).recipe,
        adapter,
        [_batches(dataset, config, seed) for dataset, seed in zip(datasets.values(), seeds, strict=True)],
        [config.learning_rate] * max(stops),
        proximal_mu=config.proximal_mu,
        subspace=subspace,
        stops=stops,
    )
    for (site, dataset), update, loss, steps in zip(datasets.items(), updates, losses, stops, strict=True):
        possible = np.abs(update).max() <= LARGEST_STEP * config.learning_rate * steps
        share = dataset.recipe.evidence(dataset.line, dataset.observations)
        learned[site] = Reply(update * share if possible else None, len(dataset.observations), float(loss))
    return list(learned.values())


def train_sites(sites: Sequence[Site], request: Request, adapter: np.ndarray) -> list[Answer]:
    """Answer one training request for several sites. Each answer is what the site would have given alone."""
    order, clerks = _Order(request, adapter), ThreadPoolExecutor(LEDGERS_AT_ONCE)

    def learn(group: Sequence[Site]) -> Sequence[Reply | None]:
        try:
            return _learn(group, request, adapter)
        except Exception as error:
            if len(group) > 1:  # one site's failure, or a full GPU, must not change what the others send
                return [learn([site])[0] for site in group]
            log.error("%s could not train: %s", group[0].name, OUT_OF_MEMORY if is_out_of_memory(error) else error)
            return [None]

    def answer(group: Sequence[Site]) -> list[Future[Answer]]:
        results = zip(group, learn(group), strict=True)
        return [clerks.submit(site._after_training, order, learned) for site, learned in results]

    try:
        early = {site: site._before_training(order) for site in sites}
        busy = [site for site in sites if early[site] is None]
        device = sites[0].model.backbone.device
        late = dict(zip(busy, in_groups(answer, busy, device, request.config.batch_size), strict=True))
        return [early[site] or late[site].result() for site in sites]
    finally:
        clerks.shutdown(cancel_futures=True)


def evaluate_sites(sites: Sequence[Site], request: Request, adapter: np.ndarray) -> list[Answer]:
    order = _Order(request, adapter)

    def judge(group: Sequence[Site]) -> list[Answer]:
        return [site._judge(order) for site in group]

    return in_groups(judge, sites, sites[0].model.backbone.device, request.config.batch_size)
