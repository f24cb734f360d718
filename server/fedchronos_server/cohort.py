"""The sites that take part, and what their replies amount to."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType, RecordDict
from flwr.serverapp import Grid

from fedchronos_common import protocol
from fedchronos_common.errors import FedChronosError
from fedchronos_common.protocol import Terms

NAMES_LISTED = 40


class Member(NamedTuple):
    name: str
    key: str
    node: int


def failures(causes: dict[str, str]) -> str:
    """Say which sites failed and why, with a line for each cause."""
    by_cause: dict[str, list[str]] = {}
    for name, cause in causes.items():
        by_cause.setdefault(cause, []).append(name)
    return "".join(f"\n  {_listed(names)}: {cause}" for cause, names in by_cause.items())


def _listed(names: list[str]) -> str:
    others = f" and {len(names) - NAMES_LISTED} more" if names[NAMES_LISTED:] else ""
    return ", ".join(names[:NAMES_LISTED]) + others


def contents(terms: Terms, array: np.ndarray) -> RecordDict:
    config = ConfigRecord({protocol.REQUEST: terms.model_dump_json()})
    return RecordDict({protocol.CONFIG: config, protocol.ARRAYS: ArrayRecord({protocol.ADAPTER: Array(array)})})


@dataclass(frozen=True)
class Cohort:
    """Members in the order of their names, so that sums do not depend on who answered first."""

    grid: Grid
    members: tuple[Member, ...]
    timeout: float

    @classmethod
    def gather(cls, grid: Grid, expected: int, timeout: float) -> "Cohort":
        """Wait for the nodes, and ask each for its name and mask key."""
        deadline = time.monotonic() + timeout
        while len(nodes := list(grid.get_node_ids())) < expected:
            if time.monotonic() > deadline:
                raise FedChronosError(f"only {len(nodes)} of {expected} sites came online in {timeout:.0f} s")
            time.sleep(0.2)
        unknown = cls(grid, tuple(Member(f"node {node}", "", node) for node in nodes), timeout)
        replies, causes = unknown.exchange(Message(RecordDict(), node, MessageType.QUERY) for node in nodes)
        if causes:
            raise FedChronosError(f"some sites did not start:{failures(causes)}")
        if set(grid.get_node_ids()) != set(nodes):  # more came online meanwhile
            return cls.gather(grid, expected, timeout)
        cards = {member.node: reply.content.config_records[protocol.CONFIG] for member, reply in replies.items()}
        members = [
            Member(str(card[protocol.SITE_NAME]), str(card[protocol.SITE_KEY]), node) for node, card in cards.items()
        ]
        return cls(grid, tuple(sorted(members)), timeout)

    def only(self, members: Iterable[Member]) -> "Cohort":
        return Cohort(self.grid, tuple(sorted(members)), self.timeout)

    def get_node_ids(self) -> list[int]:
        return [member.node for member in self.members]

    def as_grid(self) -> Any:
        """Stand in for the grid before Flower's strategies, which only ask it for nodes: they then pick just these."""
        return self

    def address(self, message_type: str, terms: Terms, array: np.ndarray) -> list[Message]:
        content = contents(terms, array)
        return [Message(content, member.node, message_type) for member in self.members]

    def exchange(self, messages: Iterable[Message]) -> tuple[dict[Member, Message], dict[str, str]]:
        """Send, and return the members' replies, and by name the cause of each that is missing."""
        received = {
            reply.metadata.src_node_id: reply for reply in self.grid.send_and_receive(messages, timeout=self.timeout)
        }
        replies, causes = {}, {}
        for member in self.members:
            reply = received.get(member.node)
            if reply is None or reply.has_error():
                causes[member.name] = str(reply.error.reason) if reply else f"no reply in {self.timeout:.0f} s"
            else:
                replies[member] = reply
        return replies, causes
