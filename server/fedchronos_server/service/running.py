"""A running server: the SuperLink on loopback, and the gate before it."""

import logging
import signal
import socket
import subprocess
import time
from contextlib import suppress
from typing import NoReturn

from filelock import FileLock, Timeout

from fedchronos_common.errors import FedChronosError
from fedchronos_common.network import certificates
from fedchronos_common.network.address import LOOPBACK, PROTOCOL_HEADER, ROSTER_HEADER
from fedchronos_common.network.processes import child, find_program, flower_environment
from fedchronos_common.network.roster import keys_digest
from fedchronos_common.protocol import PROTOCOL_VERSION
from fedchronos_common.storage import stamps, write_atomically
from fedchronos_server.assignment import RUNS_VARIABLE
from fedchronos_server.provisioning.home import ServerHome, ServerSettings
from fedchronos_server.provisioning.templates import render
from fedchronos_server.service.control import Control, ServerDownError

START_SECONDS = 300
log = logging.getLogger(__name__)


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise FedChronosError(f"port {port} cannot be used ({error.strerror})") from error


def _interface(settings: ServerSettings) -> str:
    return LOOPBACK if settings.address.host in (LOOPBACK, "localhost") else "0.0.0.0"


def _configure_gate(home: ServerHome, settings: ServerSettings) -> bool:
    """Write the gate's settings, and tell whether they have changed."""
    path = home.folder / "gate.conf"  # nginx looks for the certificates beside it
    content = render(
        "gate.conf",
        listen=f"{_interface(settings)}:{settings.address.port}",
        control_port=settings.control_port,
        protocol_header=PROTOCOL_HEADER,
        protocol=PROTOCOL_VERSION,
        roster_header=ROSTER_HEADER,
        roster=keys_digest(card.mask_key for card in home.roster().sites),
    )
    is_new = not path.exists() or path.read_bytes() != content
    write_atomically(path, content)
    return is_new


def _gate_command(home: ServerHome, settings: ServerSettings) -> list[object]:
    _require_free(_interface(settings), settings.address.port)
    _configure_gate(home, settings)
    return [find_program("nginx", "nginx-light"), "-p", home.folder, "-c", "gate.conf", "-e", "stderr"]


def _superlink_command(home: ServerHome) -> list[object]:
    _require_free(LOOPBACK, port := home.settings().control_port)
    command: list[object] = ["flower-superlink", "--host", LOOPBACK, "--port", port, "--database", "superlink.sqlite"]
    command += ["--ssl-ca-certfile", home.authority, "--ssl-certfile", home.certificate, "--ssl-keyfile", home.key]
    return [*command, "--enable-supernode-auth", "--disable-runtime-dependency-installation"]


def _tidy_up(home: ServerHome, superlink: "subprocess.Popen[bytes]") -> None:
    """Wait for the SuperLink, and end the runs that it still lists though they died with its last process."""
    deadline = time.monotonic() + START_SECONDS
    while superlink.poll() is None and time.monotonic() < deadline:
        try:
            with Control.of(home) as control:
                control.nodes()
                for submission in control.active():
                    control.stop(submission)
                    log.warning("Run %s was cut short: `fedchronos server resume` continues it.", submission.run)
            return
        except ServerDownError:
            time.sleep(0.5)
    raise FedChronosError("the SuperLink did not start; its own messages are above")


def _follow_roster(home: ServerHome) -> bool:
    try:
        with Control.of(home) as control:
            log.info("%d sites are enrolled", len(control.nodes()))
    except FedChronosError as error:
        log.error("The roster was not applied: %s", error)
        return not isinstance(error, ServerDownError)
    return True


def run_server(home: ServerHome) -> NoReturn:
    if certificates.days_left(home.certificate) < 0:
        raise FedChronosError("the server's certificate has expired: run `fedchronos provision renew`")
    home.state.mkdir(exist_ok=True)
    try:
        lock = FileLock(home.state / "server.lock", timeout=0).acquire()
    except Timeout:
        raise FedChronosError(f"a server is already running on {home.folder}") from None
    settings = home.settings()
    gate_command, applied = _gate_command(home, settings), None
    environment = flower_environment(home.state) | {RUNS_VARIABLE: str(home.run_folders)}
    with lock, child(_superlink_command(home), cwd=home.state, env=environment) as superlink:
        _tidy_up(home, superlink)
        with child(gate_command) as gate:
            log.info("The server is ready on %s", home.settings().address)
            while superlink.poll() is None and gate.poll() is None:
                if applied != (roster := stamps(home.roster_file)) and _follow_roster(home):
                    applied = roster
                    with suppress(FedChronosError):  # a damaged roster, which has just been reported
                        if _configure_gate(home, settings):
                            gate.send_signal(signal.SIGHUP)
                time.sleep(1)
            ended = "the SuperLink" if gate.poll() is None else "the gate"
    raise FedChronosError(f"{ended} ended; its own messages are above")
