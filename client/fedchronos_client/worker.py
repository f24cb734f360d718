"""A deployed site's worker: it keeps the model warm, answers the SuperNode, and keeps the forecasts fresh."""

import logging
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.base import AnyForecaster
from fedchronos.models.backbone import load_backbone
from fedchronos.privacy.accounting import release_cost
from fedchronos.privacy.masks import MaskKey
from fedchronos.protocol import DELIVER, PROTOCOL_VERSION, REHEARSE, Delivery, Refusal, RefusedError, Reply, Request
from fedchronos.storage import read_record
from fedchronos_client.desk import Desk
from fedchronos_client.home import SiteHome, stamps
from fedchronos_client.ledger import Entry, Ledger, LedgerError
from fedchronos_client.link import LARGEST_CALL, Answer, Call, short_address
from fedchronos_client.policy import Policy
from fedchronos_client.prices import read_site_prices
from fedchronos_client.site import Model, Site

Publish = Callable[[pd.DataFrame, AnyForecaster], object]
LOOK_SECONDS, CALL_SECONDS = 1.0, 30
NO_PRICES = pd.DataFrame({"date": pd.to_datetime([])})
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, home: SiteHome, publish: Publish) -> None:
        self.home, self.publish, self.desk = home, publish, Desk(home)
        # Training has a backbone of its own, so that a round and a forecast never wait for each other.
        backbone = load_backbone(self.desk.source, self.desk.settings.device, training=True)
        self.model, self.ledger = Model(self.desk.prior, backbone), Ledger(home.folder)
        self._site: Site | None = None
        self.read_prices()

    @classmethod
    @contextmanager
    def running(cls, home: SiteHome, publish: Publish) -> Iterator["Worker"]:
        """Yield a site's only worker, which answers on its socket until the block ends."""
        try:
            lock = FileLock(home.folder / "worker.lock", timeout=0).acquire()
        except Timeout:
            raise FedChronosError(f"a worker is already running on {home.folder}") from None
        with lock, (worker := cls(home, publish))._listen():
            log.info("The worker of %s is ready, and watches %s", worker.desk.settings.name, home.prices)
            yield worker

    def _inputs(self) -> object:
        return stamps(self.home.prices, self.home.price_settings)

    def read_prices(self) -> None:
        """Whatever is wrong with the files, the server must see what it always sees: a site that sends a release."""
        self._read = self._inputs()
        try:
            self._prices = read_site_prices(self.home)
        except Exception as error:
            self._prices = NO_PRICES
            log.error("The prices cannot be read, so the forecasts stay as they are: %s", error)

    def refresh(self) -> None:
        if self._prices is not NO_PRICES:
            try:
                self.publish(self._prices, self.desk.best(self._prices))
            except Exception as error:
                log.error("The forecasts could not be refreshed: %s", error)

    def _current_site(self) -> Site:
        """Return the site under the policy and key that its owner has set by now."""
        policy, key, prices = read_record(Policy, self.home.policy), MaskKey.read(self.home.mask_key), self._prices
        if self._site is None or self._site.prices is not prices:
            self._site = Site(self.desk.settings.name, prices, self.model, policy, self.ledger, key)
        self._site.policy, self._site.key = policy, key
        return self._site

    def _rehearse(self, request: Request, adapter: np.ndarray) -> None:
        """Refuse what the policy or the budget would refuse. Nothing is charged, and no price is looked at."""
        site = self._current_site()
        site.policy.check(request, site.key.public)
        if request.release:
            self.ledger.release(
                Entry(request.digest(adapter), request.run, release_cost(request.release.noise_multiplier), None),
                run_budget=site.policy.run_cost,
                lifetime_budget=site.policy.lifetime_cost,
            )

    def _handle(self, content: bytes) -> Reply | Refusal:
        try:
            call = Call.model_validate_json(content)
            terms, adapter, prior = call.terms, np.frombuffer(call.adapter, "<f4").copy(), self.desk.prior
        except ValueError:
            return Refusal.BAD_REQUEST
        if terms.version != PROTOCOL_VERSION:
            return Refusal.OTHER_VERSION
        if (terms.model, terms.prior) != (prior.card.model_sha256, prior.fingerprint):
            return Refusal.OTHER_MODEL
        if isinstance(terms, Delivery) != (call.kind == DELIVER):
            return Refusal.BAD_REQUEST
        if isinstance(terms, Delivery):
            if adapter.shape != prior.starter.shape or not np.isfinite(adapter).all():
                return Refusal.BAD_REQUEST
            self.desk.shelf.receive(terms, adapter)  # judged later, so that the reply cannot tell the verdict
            return Reply()
        if call.kind == REHEARSE:
            self._rehearse(terms, adapter)
            return Reply()
        site = self._current_site()
        log.info("Round %d of run %s: asked to %s", terms.round, terms.run[:8], call.kind)
        return (site.train if call.kind == "train" else site.evaluate)(terms, adapter)

    def answer(self, content: bytes) -> Answer:
        """Answer any bytes. An exception's text may hold prices, so it stays in the site's log."""
        try:
            answer = Answer.of(self._handle(content))
        except RefusedError as error:
            answer = Answer.of(error.refusal)
        except Exception as error:
            log.error("%s", error)
            answer = Answer.of(Refusal.LEDGER if isinstance(error, LedgerError) else Refusal.SITE_FAULT)
        if answer.refusal:
            log.warning("Refused the server: %s", answer.refusal.reason)
        return answer

    def _listen(self) -> socketserver.UnixStreamServer:
        answer = self.answer

        class Handler(socketserver.StreamRequestHandler):
            timeout = CALL_SECONDS

            def handle(self) -> None:
                try:
                    if content := self.rfile.read(LARGEST_CALL):  # a health check says nothing
                        self.wfile.write(answer(content).model_dump_json().encode())
                except OSError as error:
                    log.warning("The SuperNode hung up: %s", error)

        class Server(socketserver.UnixStreamServer):
            request_queue_size = 1024  # health checks queue up during a long round

            def __exit__(self, *_: object) -> None:
                self.shutdown()  # closing alone would leave the thread spinning on a dead socket
                self.server_close()

        self.home.socket.unlink(missing_ok=True)
        with short_address(self.home.socket) as address:
            server = Server(address, Handler)
        self.home.socket.chmod(0o600)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server

    def watch(self) -> NoReturn:
        """Refresh the forecasts whenever the price files or the adapters change."""
        seen, published = self._read, None
        while True:
            if published != (state := (self._read, stamps(self.desk.shelf.index))):
                published = state
                self.refresh()
            time.sleep(LOOK_SECONDS)
            before, seen = seen, self._inputs()
            if seen == before != self._read:  # a file that is still growing is left until it rests
                self.read_prices()
