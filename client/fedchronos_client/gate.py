"""The one way by which a private release leaves a site. What the vector means is no concern of it."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedchronos_client.ledger import Entry, Ledger
from fedchronos_client.policy import enforce
from fedchronos_common.artifacts.kit import Policy
from fedchronos_common.privacy.accounting import release_cost
from fedchronos_common.privacy.masks import MaskKey
from fedchronos_common.privacy.release import Entropy, seal
from fedchronos_common.protocol import Reply, Request


@dataclass
class PrivacyGate:
    policy: Policy
    ledger: Ledger
    key: MaskKey
    entropy: Entropy = os.urandom  # only a study, on data that one person holds, may pass another

    def admit(self, request: Request) -> None:
        enforce(self.policy, request, self.key.public)

    def earlier_reply(self, request: Request, digest: bytes) -> Reply | None:
        """Return what this very request was answered with, if anything. Refuse a new one that is over the budget."""
        return self._through_ledger(request, digest, None)

    def release(self, request: Request, digest: bytes, vector: np.ndarray) -> Reply | None:
        """Pay for a vector, and return it clipped, noised and masked."""

        def sealed() -> bytes:
            assert request.release is not None
            return seal(vector, request.release, self.key, digest, self.entropy).astype("<u8").tobytes()

        return self._through_ledger(request, digest, sealed)

    def _through_ledger(self, request: Request, digest: bytes, make: Callable[[], bytes] | None) -> Reply | None:
        assert request.release is not None
        asked = Entry(digest, request.run, release_cost(request.release.noise_multiplier), None)
        budgets = {"run_budget": self.policy.run_cost, "lifetime_budget": self.policy.lifetime_cost}
        sealed = self.ledger.release(asked, **budgets, make=make)
        return None if sealed is None else Reply(np.frombuffer(sealed, dtype="<u8"))
