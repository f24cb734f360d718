"""The rounds of a run, on any Flower grid: ask, aggregate, save, and go on from wherever the folder says."""

import logging
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from fedchronos import protocol
from fedchronos.errors import FedChronosError
from fedchronos.privacy import accounting
from fedchronos.privacy.ring import ring_is_sparser
from fedchronos.protocol import PaperNoise, ReleasePlan, Request
from fedchronos.runs import RoundLog, Run, Spent
from fedchronos.settings import PAPER_CLIP, ROBUST_STRATEGIES
from fedchronos_server.cohort import Cohort, Member, failures
from fedchronos_server.strategies import build_strategy, well_formed

SMALLEST_COHORT = 3
log = logging.getLogger(__name__)


def _weight(reply: Message) -> Any:
    return reply.content.metric_records[protocol.METRICS][protocol.EXAMPLES]


class Federation:
    def __init__(self, run: Run, cohort: Cohort) -> None:
        self.run, self.cohort, self.settings = run, cohort, run.record.settings
        self.strategy = build_strategy(self.settings, run.prior)
        self.latest, self.kept = run.checkpoint()
        self.smallest = min(SMALLEST_COHORT, len(cohort.members))

    def _enrol(self) -> None:
        names = [member.name for member in self.cohort.members]
        if self.run.record.sites and self.run.record.sites != names:
            raise FedChronosError("these are not the markets that the run started with: start a new run")
        self.run.note(sites=names)
        dropped = set(self.run.record.dropped)
        self.cohort = self.cohort.only(member for member in self.cohort.members if member.name not in dropped)

    def train(self) -> None:
        self._enrol()
        if self.settings.stops_early and not self.run.record.validation_losses:
            self.run.note(validation_losses=[self._validate(self.latest)])
        while (reason := self._reason_to_stop()) is None:
            self._attempt()
        self.run.finish(reason)

    def _reason_to_stop(self) -> str | None:
        record, settings = self.run.record, self.settings
        if record.rounds_done >= settings.rounds:
            return "all rounds are done"
        if settings.stops_early and record.rounds_done - record.adapter_round >= settings.patience:
            return f"the held-back days stopped improving after round {record.adapter_round}"
        if settings.private and self._releases_with_next() > settings.planned_releases:
            return "the planned releases are used up"
        return None

    @property
    def _keys(self) -> list[str]:
        return sorted(member.key for member in self.cohort.members)

    def _outside_cohort(self) -> list[str]:
        return sorted(set(self.run.record.sites) - {member.name for member in self.cohort.members})

    def _left_out(self, causes: dict[str, str]) -> None:
        """Hear which sites take no part, and why."""

    def _releases_with_next(self) -> int:
        """Count the next attempt as a release, unless it repeats to the bit a request that a killed run left open."""
        record = self.run.record
        made = record.privacy.releases if record.privacy else 0
        return made + (not self.settings.private or record.open_request != self._digest(self._terms(made)))

    def _digest(self, terms: dict[str, Any]) -> str:
        return self._request(**terms).digest(self.latest).hex()

    def _plan(self, epsilon: float, keys: list[str]) -> ReleasePlan:
        settings = self.settings
        noise = accounting.noise_multiplier_for(
            epsilon=epsilon, delta=settings.delta, releases=settings.planned_releases
        )
        return ReleasePlan(
            cohort=tuple(keys),
            clip=self.run.prior.card.clip,
            noise_multiplier=noise,
            colluders=settings.colluders,
            ring=ring_is_sparser(len(keys), settings.colluders),
        )

    def _terms(self, release: int) -> dict[str, Any]:
        """Return a request's terms of privacy."""
        settings, epsilon = self.settings, self.settings.epsilon
        if epsilon is None:
            return {}
        if settings.private:
            plan = self._plan(epsilon, self._keys)
            # A request that was left open with masks between all pairs is free only if it is repeated as it was.
            pairs = {"attempt": release, "release": plan.but(ring=False)}
            return pairs if self._digest(pairs) == self.run.record.open_request else pairs | {"release": plan}
        noise = accounting.classical_noise_multiplier(epsilon=epsilon, delta=settings.delta)
        return {"attempt": release, "paper_noise": PaperNoise(clip=PAPER_CLIP, noise_multiplier=noise)}

    def _charge(self) -> dict[str, Any]:
        """Count a release before anything is sent, and return its terms."""
        settings, releases = self.settings, self._releases_with_next()
        if not (terms := self._terms(releases)):
            return terms
        noise = terms["release" if settings.private else "paper_noise"].noise_multiplier
        spent = Spent(
            mechanism="secure-sum" if settings.private else "paper",
            epsilon=accounting.epsilon_spent(releases * accounting.release_cost(noise), delta=settings.delta),
            delta=settings.delta,
            releases=releases,
            noise_multiplier=noise,
            epsilon_per_round=None if settings.private else settings.epsilon,
        )
        self.run.note(privacy=spent, open_request=self._digest(terms), dropped=self._outside_cohort())
        return terms

    def _request(self, attempt: int = 0, **privacy: Any) -> Request:
        record, card = self.run.record, self.run.prior.card
        return Request(
            run=record.id,
            round=record.rounds_done + 1,
            attempt=attempt,
            model=record.versions.model_sha256,
            prior=record.versions.prior,
            lesson=self.settings.lesson(prior_context=card.context, clip=card.clip),
            **privacy,
        )

    def _question(self, adapter: np.ndarray, **terms: Any) -> tuple[int, ArrayRecord, ConfigRecord, Grid]:
        request = self._request(**terms)
        config = ConfigRecord({protocol.REQUEST: request.model_dump_json()})
        return request.round, ArrayRecord({protocol.ADAPTER: Array(adapter)}), config, self.cohort.as_grid()

    def _ask(self, messages: list[Message], like: np.ndarray | None, metrics: set[str]) -> dict[Member, Message]:
        """Return the usable replies, or stop the run if they are too few."""
        replies, causes = self.cohort.exchange(messages)
        for member in [member for member, reply in replies.items() if not well_formed(reply, like, metrics)]:
            causes[member.name] = "its reply was malformed or not finite"
            del replies[member]
        self._left_out(causes)
        if len(replies) < self.smallest:
            raise FedChronosError(
                f"only {len(replies)} of {len(self.cohort.members)} sites answered:{failures(causes)}"
            )
        if causes:
            log.warning("Going on without:%s", failures(causes))
        return replies

    def _validate(self, adapter: np.ndarray) -> float | None:
        messages = list(self.strategy.configure_evaluate(*self._question(adapter)))
        replies = self._ask(messages, None, {protocol.EXAMPLES, protocol.LOSS}).values()
        judges: list[Any] = [reply.content.metric_records[protocol.METRICS] for reply in replies if _weight(reply)]
        if not judges:
            return None
        losses, weights = ([judge[name] for judge in judges] for name in (protocol.LOSS, protocol.EXAMPLES))
        # A robust strategy would be pointless if one site could still choose the round with its loss.
        robust = self.settings.strategy in ROBUST_STRATEGIES
        return float(np.median(losses) if robust else np.average(losses, weights=weights))

    def _attempt(self) -> None:
        settings, number = self.settings, self.run.record.rounds_done + 1
        messages = list(self.strategy.configure_train(*self._question(self.latest, **self._charge())))
        if settings.private:
            replies = self._ask(messages, np.zeros(len(self.run.prior.directions), dtype=np.uint64), set())
            self.cohort, taught = self.cohort.only(replies), list(replies.values())
        else:
            replies = self._ask(
                messages, self.latest, {protocol.EXAMPLES} | (set() if settings.epsilon else {protocol.LOSS})
            )
            if not (taught := [reply for reply in replies.values() if _weight(reply)]):
                raise FedChronosError(f"no site has enough prices up to {settings.trained_until} to train on")
        bytes_up = sum(_size(reply) for reply in replies.values())
        arrays, metrics = self.strategy.aggregate_train(number, taught)
        entry = RoundLog.checked(
            round=number,
            sites=len(replies),
            used=arrays is not None,
            bytes_down=sum(_size(message) for message in messages),
            bytes_up=bytes_up,
            training_loss=metrics.get(protocol.LOSS) if metrics else None,
        )
        changes: dict[str, Any] = {"history": [*self.run.record.history, entry], "open_request": None}
        changes["dropped"] = self._outside_cohort()
        if arrays is None:
            log.warning("Round %d gave no usable sum, and has cost a release.", number)
            self.run.note(**changes)
        else:
            self._accept(arrays[protocol.ADAPTER].numpy().astype(np.float32), number, changes)

    def _accept(self, adapter: np.ndarray, number: int, changes: dict[str, Any]) -> None:
        record, better, detail = self.run.record, True, ""
        if self.settings.stops_early:
            loss, best = self._validate(adapter), record.validation_losses[record.adapter_round]
            changes["validation_losses"] = [*record.validation_losses, loss]
            if loss is not None and best is not None:
                better, detail = loss < best, f": held-back loss {loss:.4f}, best before {best:.4f}"
        elif record.privacy:
            detail = f": epsilon {record.privacy.epsilon:.2f} so far"
        self.latest, self.kept = adapter, adapter if better else self.kept
        self.run.save(
            self.latest,
            self.kept,
            rounds_done=number,
            adapter_round=number if better else record.adapter_round,
            **changes,
        )
        log.info("Round %d of %d%s", number, self.settings.rounds, detail)


def _size(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values())


def federate(grid: Grid, run: Run, sites: int, timeout: float) -> None:
    """Take a run from where it stands to its end."""
    with run.locked():
        if run.record.finished:
            run.finish(run.record.finished)
        else:
            Federation(run, Cohort.gather(grid, sites, timeout)).train()
