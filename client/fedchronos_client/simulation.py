"""Simulated sites: all the markets of one table, with their ledgers in the run's folder."""

import hmac
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from flwr.app import Message, MessageType

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, kind_of, up_to
from fedchronos.models.backbone import load_backbone
from fedchronos.paper import preprocessed
from fedchronos.privacy.masks import MaskKey
from fedchronos.protocol import RefusedError
from fedchronos.runs import Run
from fedchronos.settings import DEFAULT_EPSILON
from fedchronos.sites import site_id, split_sites
from fedchronos.storage import creating, state_home, write_atomically
from fedchronos_client.ledger import Ledger
from fedchronos_client.messages import introduction, read_request, reply_to
from fedchronos_client.policy import Policy
from fedchronos_client.site import LEDGERS_AT_ONCE, Model, Site, evaluate_sites, train_sites

SALT_BYTES = 32


def user_secret() -> bytes:
    """Return this user's secret, without which an unfinished run's folder does not give away its sites' keys."""
    path = state_home() / "fedchronos" / "simulation.secret"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_atomically(path, os.urandom(32), secret=True)
    return path.read_bytes()


def _row_hashes(prices: pd.DataFrame) -> np.ndarray:
    kind = kind_of(prices)
    name = "building" if kind is LOADS else "commodity"
    columns = prices[[name, kind.time, kind.value]].astype({name: str, kind.time: "datetime64[s]"})
    return pd.util.hash_pandas_object(columns, index=False).to_numpy()


def site_home(run: Run, name: str) -> Path:
    return run.folder / "sites" / site_id(name)


class Simulation:
    """Node ``i`` is the i-th market by name. Any number of processes may hold one of these on the same run."""

    preprocesses = True

    def __init__(self, run: Run, prices: pd.DataFrame, device: str = "auto", secret: bytes | None = None) -> None:
        """``secret`` stands in for this user's, on a machine that works for another."""
        self._run, self._device, self._secret = run, device, secret or user_secret()
        table = self._prepared(prices).reset_index(drop=True)
        self._prices, self._hashes = split_sites(table), _row_hashes(table)
        self.names = list(self._prices)
        self._sites: dict[int, Site] = {}

    def _prepared(self, prices: pd.DataFrame) -> pd.DataFrame:
        settings = self._run.record.settings
        if settings.preset == "paper" and self.preprocesses:
            return preprocessed(prices, settings.until)
        return up_to(prices, settings.until)

    def _salt_file(self, name: str) -> Path:
        return self._run.scratch / site_id(name)

    def _key(self, name: str) -> MaskKey:
        salt = self._salt_file(name).read_bytes()[:SALT_BYTES]
        return MaskKey.from_secret(hmac.digest(self._secret, b"key" + salt, "sha256"))

    def _stamped(self, name: str, salt: bytes) -> bytes:
        rows = self._hashes[self._prices[name].index].tobytes()
        return salt + hmac.digest(self._secret, b"prices" + salt + rows, "sha256")

    def enrol(self, node: int) -> MaskKey:
        """Give a site its key and an empty ledger, or check on resuming that it still has the same prices."""
        name = self.names[node]
        salt_file, home = self._salt_file(name), site_home(self._run, name)
        # A run names its sites before it asks anything of them. From then on, what is missing must stay missing.
        if not (home.exists() and salt_file.exists()) and not Run.open(self._run.folder).record.sites:
            if not home.exists():
                with creating(home) as scratch:
                    Ledger.create(scratch)
            if not salt_file.exists():
                write_atomically(salt_file, self._stamped(name, os.urandom(SALT_BYTES)), secret=True)
        if not salt_file.exists() or (stored := salt_file.read_bytes()) != self._stamped(name, stored[:SALT_BYTES]):
            raise FedChronosError(
                f"the {self._run.prior.card.kind} of {name} are not those that the run started with, or another user "
                "started it: repeat its files and options, or start a new run"
            )
        return self._key(name)

    @cached_property
    def _model(self) -> Model:
        prior, record = self._run.prior, self._run.record
        model = Model(prior, load_backbone(prior.base_model(record.versions.model), self._device, training=True))
        if record.settings.private:
            model.rehearse(record.settings.lesson(prior_context=prior.card.context, clip=prior.card.clip))
        return model

    @cached_property
    def _policy(self) -> Policy:
        """One person holds all the data here, so the settings that they chose are every site's policy."""
        settings, versions = self._run.record.settings, self._run.record.versions
        budget = settings.epsilon or DEFAULT_EPSILON
        return Policy(
            models=(versions.model_sha256,),
            priors=(versions.prior,),
            roster=tuple(self._key(name).public for name in self.names),
            run_epsilon=budget,
            lifetime_epsilon=budget,
            delta=settings.delta,
            smallest_cohort=min(3, len(self.names)),
            colluders=settings.colluders,
            allow_no_privacy=not settings.private,
        )

    def site(self, node: int) -> Site:
        if node not in self._sites:
            name, key = self.names[node], self.enrol(node)
            home = site_home(self._run, name)
            self._sites[node] = Site(name, self._prices[name], self._model, self._policy, Ledger(home), key)
        return self._sites[node]

    def answer(self, nodes: Sequence[int], messages: Sequence[Message]) -> list[Message]:
        """Answer one message that was sent alike to several nodes."""
        kind = messages[0].metadata.message_type
        if kind == MessageType.QUERY:
            with ThreadPoolExecutor(LEDGERS_AT_ONCE) as clerks:
                keys = [key.public for key in clerks.map(self.enrol, nodes)]
            return list(map(introduction, messages, [self.names[node] for node in nodes], keys))
        try:
            request, adapter = read_request(messages[0])
        except RefusedError as error:
            return [reply_to(message, error.refusal) for message in messages]
        sites = [self.site(node) for node in nodes]
        handle = train_sites if kind == MessageType.TRAIN else evaluate_sites
        return list(map(reply_to, messages, handle(sites, request, adapter)))
