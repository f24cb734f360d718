"""The rounds of a run, on any Flower grid: ask, aggregate, save, and go on from wherever the folder says."""

import logging
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Message
from flwr.serverapp import Grid

from fedchronos_common import protocol
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_common.privacy.release import NoisySum, clipped
from fedchronos_common.protocol import Request
from fedchronos_common.settings import ROBUST_STRATEGIES
from fedchronos_common.tasks import task_named
from fedchronos_common.tasks.statistic import unpacked
from fedchronos_server.budget import paper_noise, spent
from fedchronos_server.cohort import Cohort, contents
from fedchronos_server.early_stopping import EarlyStopping, KeepLatest
from fedchronos_server.membership import Membership
from fedchronos_server.private_aggregation import Query, private_sum
from fedchronos_server.strategies import build_strategy, examples, mean_loss

Step = tuple[np.ndarray, dict[str, Any]]  # a round's adapter, and the changes to the run's record
log = logging.getLogger(__name__)


class Federation:
    def __init__(self, run: Run, members: Membership) -> None:
        self.run, self.members, self.settings = run, members, run.record.settings
        self.strategy, self.paper_noise = build_strategy(self.settings), paper_noise(self.settings)
        self.stopping = EarlyStopping(run, members) if self.settings.stops_early else KeepLatest()
        self.statistic = task_named(run.prior.card.kind).statistic(run.prior, self.settings.crops)
        self.latest, self.kept = run.checkpoint()

    def train(self) -> None:
        self.members.enrol()
        self.stopping.start(self.latest)
        self.run.finish(self._rounds())

    def _rounds(self) -> str:
        """Return why they ended."""
        while self.run.record.rounds_done < self.settings.rounds:
            if reason := self.stopping.reason_to_stop():
                return reason
            if (step := self._private_round() if self.settings.private else self._open_round()) is None:
                return "the planned releases are used up"
            self._accept(*step)
        return "all rounds are done"

    def _address(self, request: Request, adapter: np.ndarray) -> list[Message]:
        content, grid = contents(request, adapter), self.members.cohort.as_grid()
        arrays, config = content.array_records[protocol.ARRAYS], content.config_records[protocol.CONFIG]
        return list(self.strategy.configure_train(request.round, arrays, config, grid))

    def _pooled(self, summed: NoisySum) -> dict[str, Any]:
        """Add a round's statistics to those of earlier rounds, which they repeat under fresh noise."""
        record = self.run.record
        assert self.statistic is not None
        total = summed.total + (record.statistic_sum or 0)
        variance, rounds = summed.noise**2 + record.statistic_variance, record.rounds_done + 1
        estimate = self.statistic.estimate(total / rounds, variance**0.5 / rounds, len(record.sites))
        return {"statistic_sum": total.tolist(), "statistic_variance": variance, "statistics": estimate}

    def _private_round(self) -> Step | None:
        subspace, clip = self.run.prior.subspace.astype(np.float32), self.run.prior.card.clip
        size = len(subspace) + (self.statistic.size if self.statistic else 0)
        query = Query(self.run.request(), self.latest, size, clip, self._address)
        if (found := private_sum(self.run, self.members, query)) is None:
            return None
        updates, changes = found
        if self.statistic:
            updates, statistics = unpacked(updates, len(subspace), clip)
            changes |= self._pooled(statistics)
        return self.latest + updates.shrunk_mean(clip).astype(np.float32) @ subspace, changes

    def _split_off_statistics(self, replies: list[Message]) -> NoisySum:
        """Leave each reply its adapter alone, which is all that Flower's strategies act on."""
        sent = np.stack([reply.content.array_records[protocol.ARRAYS][protocol.ADAPTER].numpy() for reply in replies])
        adapters, statistics = np.hsplit(sent, [len(self.latest)])
        for reply, adapter in zip(replies, adapters, strict=True):
            reply.content[protocol.ARRAYS] = ArrayRecord({protocol.ADAPTER: Array(adapter)})
        robust = self.settings.strategy in ROBUST_STRATEGIES
        typical = np.median(statistics, 0) if robust else np.mean([clipped(own, 1) for own in statistics], 0)
        return NoisySum(len(replies) * typical.astype(float), 0, len(replies))

    def _open_round(self) -> Step:
        """Let Flower's strategy see each site's adapter: as it is, or with the paper's noise."""
        self.members.call_roll()
        request, metrics = self.run.request(), {protocol.EXAMPLES, protocol.LOSS}
        if noise := self.paper_noise:
            request, metrics = request.but(attempt=self.run.record.releases + 1, paper_noise=noise), {protocol.EXAMPLES}
            self.run.note(privacy=spent(self.settings, request.attempt, noise.noise_multiplier))
        messages = self._address(request, self.latest)
        like = np.pad(self.latest, (0, self.statistic.size if self.statistic else 0))
        replies = self.members.ask(messages, like, metrics).values()
        if not (taught := list(filter(examples, replies))):
            raise FedChronosError(f"no site has enough prices up to {self.settings.trained_until} to train on")
        loss = mean_loss(taught) if protocol.LOSS in metrics else None
        changes = self.members.logged(messages, replies, used=True, training_loss=loss)
        if self.statistic:
            changes |= self._pooled(self._split_off_statistics(taught))
        arrays, _ = self.strategy.aggregate_train(request.round, taught)
        assert arrays is not None
        return arrays[protocol.ADAPTER].numpy().astype(np.float32), changes

    def _accept(self, adapter: np.ndarray, changes: dict[str, Any]) -> None:
        is_better, verdict = self.stopping.judge(adapter)
        number = self.run.record.rounds_done + 1
        self.latest, self.kept = adapter, adapter if is_better else self.kept
        kept_round = number if is_better else self.run.record.adapter_round
        self.run.save(self.latest, self.kept, rounds_done=number, adapter_round=kept_round, **changes, **verdict)
        record = self.run.record
        detail = f": epsilon {record.privacy.epsilon:.2f} so far" if record.privacy else ""
        if (loss := verdict.get("validation_losses", [None])[-1]) is not None:
            detail = f": held-back loss {loss:.4f}, {'the best so far' if is_better else 'no better'}"
        log.info("Round %d of %d%s", number, self.settings.rounds, detail)


def federate(grid: Grid, run: Run, sites: int, timeout: float) -> None:
    """Take a run from where it stands to its end."""
    with run.locked():
        if run.record.finished:
            run.finish(run.record.finished)
        else:
            Federation(run, Membership(run, Cohort.gather(grid, sites, timeout))).train()
