"""The ClientApp of a deployment. Flower starts it anew for every message, so it only passes messages to the worker."""

import json
import logging
from pathlib import Path
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedchronos_client.link import Call, ask
from fedchronos_client.messages import read_notice, read_request, reply_to
from fedchronos_common.protocol import DELIVER, DRY_RUN, PUBLISH, Delivery, Publication, Refusal, RefusedError

NOTICES: dict[str, type[Delivery | Publication]] = {DELIVER: Delivery, PUBLISH: Publication}
log = logging.getLogger(__name__)
app = ClientApp()


def relay(message: Message, context: Context) -> Message:
    kind: Any = message.metadata.message_type.rpartition(".")[2]
    try:
        terms, adapter = read_notice(message, NOTICES[kind]) if kind in NOTICES else read_request(message)
        name = json.loads(str(context.run_config.get("task") or "{}")).get("run", "")
        call = Call(kind=kind, terms=terms, adapter=adapter.astype("<f4").tobytes(), run_name=name.lstrip("."))
        answer = ask(Path(str(context.node_config["socket"])), call.model_dump_json().encode(), message.metadata.ttl)
        return reply_to(message, answer.unpacked())
    except RefusedError as error:
        return reply_to(message, error.refusal)
    except (OSError, ValueError) as error:
        log.error("The worker did not answer: %s", error)
        return reply_to(message, Refusal.NO_WORKER)


for register in (app.train(), app.evaluate(), app.query(DRY_RUN), *map(app.query, NOTICES)):
    register(relay)
