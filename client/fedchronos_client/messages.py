"""Flower messages to and from a site's own terms. Imports no torch, so a ClientApp built on it starts quickly."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict

from fedchronos_common import protocol
from fedchronos_common.protocol import Delivery, Publication, Refusal, RefusedError, Reply, Request, Terms


@contextmanager
def _opened(message: Message) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield a message's terms and adapter. Whatever is wrong with them, here or in the block, is a refusal."""
    try:
        terms = json.loads(str(message.content.config_records[protocol.CONFIG][protocol.REQUEST]))
        if terms["version"] != protocol.PROTOCOL_VERSION:
            raise RefusedError(Refusal.OTHER_VERSION)
        yield terms, message.content.array_records[protocol.ARRAYS][protocol.ADAPTER].numpy()
    except RefusedError:
        raise
    except Exception as error:  # NumPy raises errors of many kinds on junk bytes
        raise RefusedError(Refusal.BAD_REQUEST) from error


def read_request(message: Message) -> tuple[Request, np.ndarray]:
    with _opened(message) as (terms, adapter):
        request = Request.model_validate(terms)
        # Flower's FedProx only announces its mu; adding the term is the site's job.
        mu = message.content.config_records[protocol.CONFIG].get(protocol.PROXIMAL_MU, 0.0)
        return request.but(config=request.config.but(proximal_mu=mu)), adapter


def read_notice(message: Message, kind: type[Delivery | Publication]) -> tuple[Terms, np.ndarray]:
    with _opened(message) as (terms, array):
        return kind.model_validate(terms), array


def reply_to(message: Message, answer: Reply | Refusal) -> Message:
    if isinstance(answer, Refusal):
        return Message(Error(int(answer), answer.reason), reply_to=message)
    content = RecordDict()
    if answer.array is not None:
        content[protocol.ARRAYS] = ArrayRecord({protocol.ADAPTER: Array(answer.array)})
    metrics = {protocol.EXAMPLES: answer.examples, protocol.LOSS: answer.loss}
    if answer.examples is not None:
        content[protocol.METRICS] = MetricRecord({name: value for name, value in metrics.items() if value is not None})
    return Message(content, reply_to=message)


def introduction(message: Message, name: str, key: str) -> Message:
    card = ConfigRecord({protocol.SITE_NAME: name, protocol.SITE_KEY: key})
    return Message(RecordDict({protocol.CONFIG: card}), reply_to=message)
