"""The services of deploy/compose.yaml without Docker: each one's own command, in a sandbox with its own volumes."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml
from huggingface_hub.constants import HF_HUB_CACHE

from fedchronos_client.service.node import free_port
from fedchronos_client.service.sandbox import sandboxed
from fedchronos_common.artifacts.base_model import find_model
from fedchronos_common.artifacts.kit import SiteHome
from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.network.processes import child, search_path
from fedchronos_common.tasks.prices.task import PRICES
from fedchronos_server.provisioning.home import ServerHome

DEPLOY = Path(__file__).parents[2] / "deploy"
QUICK = ("--local-steps", "2", "--context", "64", "--batch-size", "8")


def can_deploy():
    if not all(shutil.which(program, path=search_path()) for program in ("nginx", "bwrap", "setpriv")):
        return False
    return subprocess.run(sandboxed([sys.executable, "-V"], []), capture_output=True).returncode == 0


def two_free_ports():
    """Return a port whose successor, the control port, is free too."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", (port := free_port()) + 1)):
            return port


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.1)
    return result


class Compose(ExitStack):
    """The federation of ``prices``, as compose.yaml with compose.prices.yaml makes it in ``folder``."""

    def __init__(self, folder, prices, options=""):
        super().__init__()
        self.folder, self.port, self.running = folder, two_free_ports(), {}
        self.variables = {
            "FEDCHRONOS_SERVER": f"127.0.0.1:{self.port}",
            "FEDCHRONOS_PRICES": str(prices),
            "FEDCHRONOS_OPTIONS": options,
        }
        self.services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
        override = yaml.safe_load((DEPLOY / "compose.prices.yaml").read_text())["services"]["provision"]
        self.services["provision"]["command"] = override["command"]
        self.services["provision"]["volumes"] += override["volumes"]
        self.kits = folder / "results" / "federation"
        self.server = ServerHome(self.kits / "server")
        (folder / "results").mkdir(parents=True)

    def site(self, number):
        return SiteHome(self.kits / "sites" / f"{number:02}")

    def _filled(self, text):
        return re.sub(r"\$\{(\w+):[-?][^}]*\}", lambda match: self.variables[match[1]], text)

    def start(self, name):
        service = self.services[name]
        volumes = [self._filled(volume).split(":") for volume in service["volumes"]]
        mounts = [(self.folder / source, target, flags != ["ro"]) for source, target, *flags in volumes]
        environment = {"PATH": search_path(), "HOME": "/tmp", "USER": "fedchronos", "PYTHONUNBUFFERED": "1"}
        environment |= service.get("environment", {}) | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        if name == "provision":  # it finds the model in this machine's cache, instead of downloading it again
            find_model(Prior.read(PRICES.shipped_prior).card.model)
            mounts.append((Path(HF_HUB_CACHE), "/hub", False))
            environment["HF_HUB_CACHE"] = "/hub"
        command = sandboxed(shlex.split(self._filled(service["command"])), mounts)
        if service.get("network_mode") == "none":
            command.insert(command.index("--unshare-pid"), "--unshare-net")
        return self.launch(name, command, environment)

    def launch(self, name, command, environment=None):
        with (self.folder / f"{name}.log").open("ab") as log:
            process = child(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
            self.running[name] = self.enter_context(process)
        return self.running[name]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def finish(self, name, seconds=600):
        assert self.start(name).wait(seconds) == 0, self.log(name)

    def signal(self, number, *names):
        for name in names:
            os.killpg(self.running[name].pid, number)
        for name in names:
            self.running.pop(name).wait(60)

    def kill(self, *names):
        self.signal(signal.SIGKILL, *names)

    def stop(self, *names):
        self.signal(signal.SIGTERM, *names)

    def start_sites(self, *numbers):
        for number in numbers:
            self.start(f"worker-{number:02}")
            self.start(f"node-{number:02}")

    def await_server(self, times=1):
        def ready():
            assert self.running["server"].poll() is None, self.log("server")
            return self.log("server").count("The server is ready") >= times

        wait_for(ready)

    def up(self, sites):
        self.finish("provision")
        self.start("server")
        self.await_server()
        self.start_sites(*range(1, sites + 1))
        self.callback(lambda: self.stop(*(name for name, each in self.running.items() if each.poll() is None)))
