"""A site: the only code that sees its prices, and the gate through which anything about them leaves."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import torch

from fedchronos.cores import in_groups
from fedchronos.errors import OUT_OF_MEMORY, FedChronosError, is_out_of_memory
from fedchronos.forecasting.recipes import Batch
from fedchronos.models.backbone import Backbone
from fedchronos.prior import Prior
from fedchronos.privacy.accounting import release_cost
from fedchronos.privacy.masks import MaskKey
from fedchronos.privacy.release import Entropy, clipped, gaussian, seal
from fedchronos.protocol import Lesson, Refusal, RefusedError, Reply, Request
from fedchronos.simulated import LAST_DAY, rehearsal_table
from fedchronos.sites import site_id
from fedchronos.training.course import Course
from fedchronos.training.trainer import train
from fedchronos_client.ledger import Entry, Ledger, refusal_for
from fedchronos_client.policy import Policy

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

    @cached_property
    def directions(self) -> torch.Tensor:
        return torch.tensor(self.prior.directions, dtype=torch.float32, device=self.backbone.device)

    def rehearse(self, lesson: Lesson) -> None:
        """Take a step on made-up series. A private run hides a failure to train, so it must show beforehand."""
        table = rehearsal_table(self.prior.card.kind)
        course = Course.of(table, self.prior, self.backbone, lesson.but(until=LAST_DAY, held_back_days=0))
        assert course is not None
        try:
            train(course.recipe, self.prior.starter, [course.batches(lesson.batch_size, [0])], [lesson.learning_rate])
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
    prices: pd.DataFrame
    model: Model
    policy: Policy
    ledger: Ledger
    key: MaskKey
    entropy: Entropy = os.urandom  # only a study, on data that one person holds, may pass another
    _courses: dict[Lesson, Course | None] = field(default_factory=dict, init=False)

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
            course = self.course(request.lesson)
            windows, loss = course.held_back_loss(order.adapter) if course else (0, 0.0)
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
        self.policy.check(request, self.key.public)
        if (request.model, request.prior) != (prior.card.model_sha256, prior.fingerprint):
            raise RefusedError(Refusal.OTHER_MODEL)
        fits = order.adapter.shape == prior.starter.shape and order.finite
        if not fits or (request.release and (request.lesson.steps is None or not len(prior.directions))):
            raise RefusedError(Refusal.BAD_REQUEST)

    def course(self, lesson: Lesson) -> Course | None:
        if lesson not in self._courses:
            self._courses = {lesson: Course.of(self.prices, self.model.prior, self.model.backbone, lesson)}
        return self._courses[lesson]

    def _release(self, order: _Order, update: np.ndarray | None) -> Reply | None:
        """Charge for and seal an update; without one, look for a stored reply and check the budget."""
        plan, digest = order.request.release, order.digest
        assert plan is not None
        sealed = self.ledger.release(
            Entry(digest, order.request.run, release_cost(plan.noise_multiplier), None),
            run_budget=self.policy.run_cost,
            lifetime_budget=self.policy.lifetime_cost,
            make=None
            if update is None
            else lambda: seal(update, plan, self.key, digest, self.entropy).astype("<u8").tobytes(),
        )
        return None if sealed is None else Reply(np.frombuffer(sealed, dtype="<u8"))

    def _before_training(self, order: _Order) -> Answer | None:
        def check() -> Reply | None:
            self._admit(order)
            return self._release(order, None) if order.request.release else None

        return self._guarded(check)

    def _after_training(self, order: _Order, learned: Reply | None) -> Answer:
        """Check what was learned, of which None is a failure, and make it fit to leave."""
        request, adapter = order.request, order.adapter
        size = len(self.model.prior.directions if request.release else adapter)
        update = learned.array if learned else None
        if update is not None and not (update.shape == (size,) and np.isfinite(update).all()):
            update = None
        if request.release:
            # Whether training worked depends on the prices, so a failure must look like any other release.
            signal = np.zeros(size) if update is None else update
            return self._guarded(lambda: self._release(order, signal)) or Refusal.SITE_FAULT
        if learned is None or update is None:
            return Refusal.SITE_FAULT if learned is None else Refusal.BAD_UPDATE
        if noise := request.paper_noise:
            update = clipped(update, noise.clip) + noise.clip * noise.noise_multiplier * gaussian(size, self.entropy)
            learned = learned._replace(loss=None)
        return learned._replace(array=(adapter + update).astype(np.float32))


def _batches(course: Course, lesson: Lesson, seed: Sequence[int]) -> Iterator[Batch]:
    """Prepare several steps' windows in one go, unless the lesson counts in epochs, whose ends must be kept."""
    size = lesson.batch_size
    steps = max(min(lesson.steps or 1, WINDOWS_AT_ONCE // size), 1)
    for several in course.batches(steps * size, seed):
        for first in range(0, steps * size, size):
            yield {name: values[first : first + size] for name, values in several.items()}


def _learn(sites: Sequence[Site], request: Request, adapter: np.ndarray) -> list[Reply]:
    """Train sites that share a model in one pass."""
    lesson, model = request.lesson, sites[0].model
    directions = model.directions if request.release else None
    nothing = Reply(
        np.zeros(len(adapter if directions is None else directions), dtype=np.float32), examples=0, loss=0.0
    )
    learned = dict.fromkeys(sites, nothing)
    courses = {site: course for site in sites if (course := site.course(lesson)) and len(course.reports)}
    if not courses:
        return list(learned.values())
    seeds = [[lesson.seed, request.round, int(site_id(site.name), 16)] for site in courses]
    stops = [course.steps(lesson) for course in courses.values()]
    updates, losses = train(
        next(iter(courses.values())).recipe,
        adapter,
        [_batches(course, lesson, seed) for course, seed in zip(courses.values(), seeds, strict=True)],
        [lesson.learning_rate] * max(stops),
        proximal_mu=lesson.proximal_mu,
        directions=directions,
        stops=stops,
    )
    for (site, course), update, loss, steps in zip(courses.items(), updates, losses, stops, strict=True):
        possible = np.abs(update).max() <= LARGEST_STEP * lesson.learning_rate * steps
        share = 1.0 if model.prior.card.plain else course.evidence
        learned[site] = Reply(update * share if possible else None, len(course.reports), float(loss))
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
        late = dict(zip(busy, in_groups(answer, busy, device, request.lesson.batch_size), strict=True))
        return [early[site] or late[site].result() for site in sites]
    finally:
        clerks.shutdown(cancel_futures=True)


def evaluate_sites(sites: Sequence[Site], request: Request, adapter: np.ndarray) -> list[Answer]:
    order = _Order(request, adapter)

    def judge(group: Sequence[Site]) -> list[Answer]:
        return [site._judge(order) for site in group]

    return in_groups(judge, sites, sites[0].model.backbone.device, request.lesson.batch_size)
