"""A site's SuperNode: started when the worker and the server are there, and again whenever it ends."""

import logging
import os
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

from fedchronos_client.link import is_listening
from fedchronos_common.artifacts.kit import SiteHome
from fedchronos_common.errors import FedChronosError
from fedchronos_common.network.address import LOOPBACK, Address, knock
from fedchronos_common.network.processes import child, flower_environment
from fedchronos_common.storage import read_record, stamps

RETRY_SECONDS = 10
# What `flower-supernode` runs, with an exit. When it gives up, as on a link that breaks during a TLS handshake,
# a thread of its own would keep the process alive and the site offline for good.
SUPERNODE = "import os; from flwr.supernode.cli import flower_supernode; flower_supernode(); os._exit(1)"
log = logging.getLogger(__name__)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def _connect(home: SiteHome, address: Address) -> None:
    """Run a SuperNode until it ends, or until the site has new keys or the server a new address."""
    files = (home.address, home.authority, home.node_key)
    started_with = stamps(*files)
    command = [sys.executable, "-c", SUPERNODE, "--superlink", address, "--root-certificates", home.authority]
    command += ["--auth-supernode-private-key", home.node_key, "--host", LOOPBACK, "--port", free_port()]
    command += ["--node-config", f'socket="{home.socket.name}"']
    with (
        tempfile.TemporaryDirectory() as scratch,
        child(command, cwd=home.node, env=flower_environment(Path(scratch))) as supernode,
    ):
        while stamps(*files) == started_with:
            if supernode.poll() is not None:  # with status 0 too, when it has lost the server
                raise FedChronosError(
                    "the SuperNode ended. After a crash the server refuses it for a minute. If this goes on, its key "
                    "is not enrolled or this machine's clock is wrong: `fedchronos site check` tells which"
                )
            time.sleep(1)


def run_node(home: SiteHome) -> NoReturn:
    said = None
    if not home.node_key.is_file():
        raise FedChronosError(f"there is no {home.node_key}: run `fedchronos site keys` on the site's folder")
    if any(os.access(path, os.R_OK) for path in (home.mask_key, home.prices, home.policy)):
        raise FedChronosError(
            "the SuperNode runs whatever the server sends, and from here it could read the site's prices and keys. "
            "Use `fedchronos site start`, or a container that has only the node folder"
        )
    log.info("The SuperNode starts once the worker is ready")
    while True:
        while not is_listening(home.socket):
            time.sleep(0.5)
        try:
            knock(address := read_record(Address, home.address), home.authority)
            _connect(home, address)
        except FedChronosError as error:
            if said != (said := str(error)):
                log.warning("Not connected, and trying every %d s: %s", RETRY_SECONDS, error)
            time.sleep(RETRY_SECONDS)
