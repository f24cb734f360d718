"""The private sum of any vector over the sites: counted, masked, and tried again if a site drops out.

For adapters this is differentially private FedAvg (McMahan et al.), with equal weights and noise that the sites add.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Message

from fedchronos_common import protocol
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.privacy.release import NoisySum, open_sum
from fedchronos_common.protocol import Request
from fedchronos_server.budget import release_plan, spent
from fedchronos_server.membership import Membership

log = logging.getLogger(__name__)


class Query(NamedTuple):
    request: Request  # without its terms of privacy
    payload: np.ndarray  # that is sent with it
    size: int  # of each site's vector
    clip: float
    address: Callable[[Request, np.ndarray], list[Message]]  # one message for each site of the cohort


def _next_request(run: Run, members: Membership, query: Query) -> Request:
    """Its ``attempt`` counts the run's releases. A request that a killed run left open is free if it is repeated."""
    record, plan = run.record, release_plan(run.record.settings, members.cohort.members, query.clip)
    for terms in (plan, plan.but(ring=False)):  # 0.1.0 masked between all pairs
        repeated = query.request.but(attempt=record.releases, release=terms)
        if repeated.digest(query.payload).hex() == record.open_request:
            return repeated
    return query.request.but(attempt=record.releases + 1, release=plan)


def private_sum(run: Run, members: Membership, query: Query) -> tuple[NoisySum, dict[str, Any]] | None:
    """Return the sum, and the changes to store with what is made of it; None if the releases are used up."""
    settings = run.record.settings
    while _next_request(run, members, query).attempt <= settings.planned_releases:
        members.call_roll()
        request = _next_request(run, members, query)
        plan = request.release
        assert plan is not None
        # Counted before anything is sent.
        charged = spent(settings, request.attempt, plan.noise_multiplier)
        run.note(privacy=charged, open_request=request.digest(query.payload).hex(), dropped=members.outside)
        messages = query.address(request, query.payload)
        replies = members.ask(messages, np.zeros(query.size, np.uint64), set())
        members.cohort = members.cohort.only(replies)
        sealed = [reply.content.array_records[protocol.ARRAYS][protocol.ADAPTER].numpy() for reply in replies.values()]
        total = open_sum(sealed, plan) if len(sealed) == len(plan.cohort) else None
        changes = members.logged(messages, replies.values(), used=total is not None)
        if total is not None:
            return NoisySum.of(total, plan), changes
        log.warning("Round %d gave no usable sum, and has cost a release.", request.round)
        run.note(**changes)
    return None
