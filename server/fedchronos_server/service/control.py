"""The SuperLink's Control API. It has no authentication, so it listens on loopback, where the gate never sends."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import NamedTuple

import httpx
from filelock import FileLock
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import Status, SubStatus
from flwr.proto import control_pb2 as calls
from flwr.proto.fab_pb2 import Fab
from flwr.proto.transport_pb2 import Scalar
from flwr.supercore.constant import NodeStatus
from flwr.supercore.control import ControlHttpClient

from fedchronos_common.errors import FedChronosError
from fedchronos_common.network.address import LOOPBACK, bypass_proxies
from fedchronos_common.network.roster import Card
from fedchronos_server.assignment import Assignment
from fedchronos_server.provisioning.home import ServerHome
from fedchronos_server.provisioning.templates import render


class ServerDownError(FedChronosError):
    pass


class Node(NamedTuple):
    card: Card
    number: int
    online: bool


class Submission(NamedTuple):
    number: int
    run: str
    started: bool
    ended: bool
    completed: bool
    details: str


def app_files(
    client: str = "fedchronos_client.deployed:app", server: str = "fedchronos_server.deployed:app"
) -> dict[str, bytes]:
    """Return the app that a run submits. It holds no code, and only names what is installed."""
    return {"pyproject.toml": render("app.toml", version=version("fedchronos"), client=client, server=server)}


class Control:
    def __init__(self, home: ServerHome, client: ControlHttpClient) -> None:
        self._home, self._client = home, client

    @classmethod
    @contextmanager
    def of(cls, home: ServerHome) -> Iterator["Control"]:
        address = f"{LOOPBACK}:{home.settings().control_port}"
        bypass_proxies()
        try:
            with ControlHttpClient.from_server_address(address, False, home.authority.read_bytes(), []) as client:
                yield cls(home, client)
        except httpx.HTTPStatusError as error:
            raise FedChronosError(f"the SuperLink refused: {error.response.text}") from error
        except httpx.HTTPError as error:
            raise ServerDownError(
                f"the server does not answer on {address} ({error}): `fedchronos server start` starts it, "
                "and `fedchronos server resume` then continues an unfinished run"
            ) from error

    def nodes(self) -> list[Node]:
        """Make the SuperLink's registrations follow the roster, and return them."""
        with FileLock(self._home.state / "roster.lock"):
            cards = {card.node_key.encode(): card for card in self._home.roster().sites}
            nodes = {}
            for known in self._client.ListNodes(calls.ListNodesRequest()).nodes_info:
                if card := cards.pop(known.public_key, None):
                    nodes[card.name] = Node(card, known.node_id, known.status == NodeStatus.ONLINE)
                elif known.status != NodeStatus.UNREGISTERED:
                    self._client.UnregisterNode(calls.UnregisterNodeRequest(node_id=known.node_id))
            for key, card in cards.items():
                number = self._client.RegisterNode(calls.RegisterNodeRequest(public_key=key)).node_id
                nodes[card.name] = Node(card, number, False)
        return [nodes[name] for name in sorted(nodes)]

    def submit(self, assignment: Assignment, files: Mapping[str, bytes]) -> int:
        bundle, _ = build_fab_from_files(files)
        request = calls.StartRunRequest(
            fab=Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle),
            override_config={"task": Scalar(string=assignment.model_dump_json())},
        )
        return int(self._client.StartRun(request).run_id)

    def submissions(self, number: int | None = None) -> list[Submission]:
        return [
            Submission(
                number=run.run_id,
                run=Assignment.model_validate_json(run.override_config["task"].string).run,
                started=run.status.status in (Status.RUNNING, Status.FINISHED),
                ended=run.status.status == Status.FINISHED,
                completed=run.status.sub_status == SubStatus.COMPLETED,
                details=run.status.details or run.status.sub_status,
            )
            for run in self._client.ListRuns(calls.ListRunsRequest(run_id=number)).run_dict.values()
            if "task" in run.override_config
        ]

    def active(self) -> list[Submission]:
        return [submission for submission in self.submissions() if not submission.ended]

    def stop(self, submission: Submission) -> None:
        self._client.StopRun(calls.StopRunRequest(run_id=submission.number))
