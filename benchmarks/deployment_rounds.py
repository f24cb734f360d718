"""A real episode on a real deployment: deploy/compose.yaml's commands as processes on loopback.

python benchmarks/deployment_rounds.py full      15 sites: seconds, bytes, memory, and accuracy beside simulations
python benchmarks/deployment_rounds.py warm      3 sites: rounds with the worker, and with a ClientApp that loads all
"""

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import fedchronos
from fedchronos_common.artifacts.runs import Run
from fedchronos_server.service import operating
from fedchronos_server.service.control import Control, app_files
from federations import Federation
from federations import episode as named_episode

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from deployment.composing import Compose
from deployment.relay import Relay

MEGABYTE = 1e6


class Moment(NamedTuple):
    seconds: float
    site_cpu: float
    up: int
    down: int


def processes(compose: Compose, *prefixes: str) -> list[psutil.Process]:
    found = []
    for name, process in compose.running.items():
        if name.startswith(prefixes):
            with suppress(psutil.Error):
                found += psutil.Process(process.pid).children(recursive=True)
    return found


def memory(compose: Compose, *prefixes: str) -> float:
    """Add up proportional set sizes, in which libraries that many processes share count once."""
    total = 0
    for process in processes(compose, *prefixes):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / MEGABYTE


def site_cpu(compose: Compose) -> float:
    total = 0.0
    for process in processes(compose, "worker", "node"):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def watch(compose: Compose, run: Run, link: Relay, files: dict[str, bytes]) -> tuple[np.ndarray, dict[str, float]]:
    """Take a run to its end. Return what each round took, as [rounds, Moment], and the most memory seen by role."""
    moments: list[Moment] = []
    peaks = dict.fromkeys(("worker", "node", "server", "all"), 0.0)
    with Control.of(compose.server) as control:
        number, sampled = control.submit(operating.assignment_for(control, run.folder.name, wait=900), files), 0.0
        while not control.submissions(number)[0].ended:
            record = Run.open(run.folder).record
            if record.sites and record.rounds_done == len(moments):
                moments.append(Moment(time.monotonic(), site_cpu(compose), link.passed["up"], link.passed["down"]))
            if time.monotonic() > sampled + 5:
                now = {role: memory(compose, role) for role in ("worker", "node", "server")}
                peaks = {role: max(peaks[role], now.get(role, sum(now.values()))) for role in peaks}
                sampled = time.monotonic()
            time.sleep(0.25)
    print((run.folder / "server.log").read_text(), end="")
    if not Run.open(run.folder).record.finished:
        raise SystemExit("the run did not finish")
    for name in compose.running:  # a private run hides these from the server, and would look fast
        if "could not train" in compose.log(name) or "cannot be read" in compose.log(name):
            raise SystemExit(compose.log(name))
    return np.diff(moments, axis=0), peaks


def full(compose: Compose, link: Relay, episode: Federation, args: argparse.Namespace) -> None:
    sites, run = len(compose.server.roster().sites), Run.open(compose.server.run_folder("demo"))
    compose.start_sites(*range(1, sites + 1))
    rounds, peaks = watch(compose, run, link, app_files())
    compose.close()
    print(f"\n{sites} sites on {psutil.cpu_count()} cores. Per site, with polling, HTTP and TLS:")
    print("round  wall s (all sites)  CPU s  kB up  kB down")
    for number, (seconds, cpu, up, down) in enumerate(rounds, 1):
        print(f"{number:5} {seconds:19.1f} {cpu / sites:6.1f} {up / sites / 1e3:6.1f} {down / sites / 1e3:8.1f}")
    print(
        f"Most memory: worker {peaks['worker'] / sites:.0f} MB and SuperNode {peaks['node'] / sites:.0f} MB a site; "
        f"server {peaks['server']:.0f} MB; all at once {peaks['all'] / 1e3:.1f} GB"
    )

    def error(folder: Path | None) -> float:
        origins = episode.origins.astype("datetime64[D]").tolist()
        return fedchronos.backtest(episode.prices, folder, origins=origins, alone=True).overall["rel_mae"]

    print(f"\nError on {episode.name} as a share of the last price's; every private run draws its own noise.")
    print(f"prior alone {error(None):.4f}\ndeployed    {error(run.folder):.4f}", flush=True)
    for number in range(args.simulations):
        fedchronos.train(episode.prices, folder := compose.folder / f"simulated-{number}", until=episode.until.date())
        print(f"simulated   {error(folder):.4f}", flush=True)


def warm(compose: Compose, link: Relay, episode: Federation, args: argparse.Namespace) -> None:
    for number in (1, 2, 3):  # only here may a ClientApp see its site's folder
        compose.services[f"node-{number:02}"]["volumes"].append(f"{compose.site(number).folder}:/cold")
    compose.start_sites(1, 2, 3)
    cold_app = {"cold.py": Path(__file__).with_name("deployment_cold_app.py").read_bytes()}
    seconds = {}
    for name, files in (("warm", app_files()), ("cold", app_files(client="cold:app") | cold_app)):
        run = operating.create_run(compose.server, name, {"until": episode.until.date()})
        seconds[name] = watch(compose, run, link, files)[0][:, 0]
    for name, rounds in seconds.items():
        print(f"{name}: rounds of {', '.join(f'{each:.1f}' for each in rounds)} s")
    print(f"A round with the warm worker is {seconds['cold'].mean() / seconds['warm'].mean():.1f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trial", choices=("full", "warm"))
    parser.add_argument("--episode", default="onion-potato-2019")
    parser.add_argument("--simulations", type=int, default=5)
    args = parser.parse_args()
    episode = named_episode(args.episode)
    with tempfile.TemporaryDirectory() as scratch:
        episode.prices.to_parquet(prices := Path(scratch, "prices.parquet"))
        options = f"--until {episode.until.date()}" + " --top 3" * (args.trial == "warm")
        with Compose(Path(scratch), prices, options) as compose, Relay(compose.port) as link:
            compose.up(0)
            for number in range(1, len(compose.server.roster().sites) + 1):
                link.carry(compose.site(number))
            (full if args.trial == "full" else warm)(compose, link, episode, args)


if __name__ == "__main__":
    main()
