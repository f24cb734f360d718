"""The rounds of a run, on any Flower grid: ask, aggregate, save, and go on from wherever the folder says."""

import logging
from typing import Any

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from fedchronos_common import protocol
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_common.protocol import Request
from fedchronos_server.budget import paper_noise, spent
from fedchronos_server.cohort import Cohort, contents
from fedchronos_server.early_stopping import EarlyStopping, KeepLatest
from fedchronos_server.membership import Membership
from fedchronos_server.private_aggregation import Query, private_mean
from fedchronos_server.strategies import build_strategy, examples, mean_loss

Step = tuple[np.ndarray, dict[str, Any]]  # a round's adapter, and the changes to the run's record
log = logging.getLogger(__name__)


class Federation:
    def __init__(self, run: Run, members: Membership) -> None:
        self.run, self.members, self.settings = run, members, run.record.settings
        self.strategy, self.paper_noise = build_strategy(self.settings), paper_noise(self.settings)
        self.stopping = EarlyStopping(run, members) if self.settings.stops_early else KeepLatest()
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

    def _private_round(self) -> Step | None:
        prior = self.run.prior
        query = Query(self.run.request(), self.latest, len(prior.subspace), prior.card.clip, self._address)
        if (found := private_mean(self.run, self.members, query)) is None:
            return None
        return self.latest + found[0].astype(np.float32) @ prior.subspace.astype(np.float32), found[1]

    def _open_round(self) -> Step:
        """Let Flower's strategy see each site's adapter: as it is, or with the paper's noise."""
        self.members.call_roll()
        request, metrics = self.run.request(), {protocol.EXAMPLES, protocol.LOSS}
        if noise := self.paper_noise:
            request, metrics = request.but(attempt=self.run.record.releases + 1, paper_noise=noise), {protocol.EXAMPLES}
            self.run.note(privacy=spent(self.settings, request.attempt, noise.noise_multiplier))
        messages = self._address(request, self.latest)
        replies = self.members.ask(messages, self.latest, metrics).values()
        if not (taught := list(filter(examples, replies))):
            raise FedChronosError(f"no site has enough prices up to {self.settings.trained_until} to train on")
        loss = mean_loss(taught) if protocol.LOSS in metrics else None
        changes = self.members.logged(messages, replies, used=True, training_loss=loss)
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
