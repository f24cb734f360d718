"""The operator's work on runs: creating, submitting, following and stopping them."""

import logging
import time
from collections.abc import Iterator
from datetime import date
from typing import Any

from filelock import FileLock

from fedchronos.errors import FedChronosError
from fedchronos.kinds import KINDS
from fedchronos.prior import Prior
from fedchronos.runs import Run
from fedchronos.settings import TrainSettings
from fedchronos_cli.deployment import certificates
from fedchronos_cli.deployment.control import Control, Submission, app_files
from fedchronos_cli.deployment.server_home import ServerHome
from fedchronos_server.succession import inheritance
from fedchronos_server.task import LOG_FILE, Outcome, Task

START_SECONDS, STOP_SECONDS = 300, 60
log = logging.getLogger(__name__)


def create_run(home: ServerHome, name: str, choices: dict[str, Any], earlier: str | None = None) -> Run:
    folder, prior, start = home.run_folder(name), Prior.read(home.prior), None
    settings = TrainSettings.chosen(KINDS[prior.card.kind], **{"until": date.today()} | choices)
    if folder.exists():
        raise FedChronosError(f"there is a run {name} already: choose another name, or use `fedchronos server resume`")
    if settings.until > date.today():
        raise FedChronosError(f"--until {settings.until} is in the future: no site could judge the adapter")
    if earlier:
        start = inheritance(Run.open(home.run_folder(earlier)), settings, prior)
    return Run.create(folder, settings, prior, prior.card.model, start)


def require_idle(control: Control) -> None:
    for submission in control.active():
        raise FedChronosError(f"run {submission.run} is under way: follow it, or stop it first")


def task_for(control: Control, run: Run, **patience: float) -> Task:
    members = tuple((node.card.name, node.card.mask_key, node.number) for node in control.nodes())
    return Task.checked(run=run.folder.name, members=members, **patience)


def submit(control: Control, run: Run, **patience: float) -> Submission:
    require_idle(control)
    task = task_for(control, run, **patience)
    Outcome.note(run.folder, cause=None)
    return control.submissions(control.submit(task, app_files()))[0]


def follow(control: Control, submission: Submission, run: Run, skip: int = 0) -> Run:
    """Show a run's log, after its first ``skip`` bytes, until it ends; raise its cause if it ends unfinished."""
    deadline = time.monotonic() + START_SECONDS
    with (run.folder / LOG_FILE).open("a+", encoding="utf-8") as journal:
        journal.seek(skip)
        while True:
            (submission,) = control.submissions(submission.number)
            for line in journal.readlines():
                log.info("%s", line.rstrip())
            if submission.ended:
                break
            if not submission.started and time.monotonic() > deadline:
                control.stop(submission)
                raise FedChronosError(f"the run did not start in {START_SECONDS} s: restart the server, and resume")
            time.sleep(0.5)
    run, cause = Run.open(run.folder), Outcome.read(run.folder).cause
    if cause or not submission.completed:
        raise FedChronosError(
            f"run {run.folder.name} stopped after {run.record.rounds_done} of {run.record.settings.rounds} rounds, "
            f"and `fedchronos server resume` continues it. Cause: {cause or submission.details}"
        )
    return run


def stop(home: ServerHome, control: Control) -> str:
    for submission in control.active():
        control.stop(submission)
        folder = home.run_folder(submission.run)
        with FileLock(folder / ".lock", timeout=STOP_SECONDS):  # the ServerApp holds it to its end
            Outcome.note(folder, cause="the operator stopped it")
        return folder.name
    raise FedChronosError("no run is under way")


def status_lines(home: ServerHome, control: Control) -> Iterator[str]:
    nodes, active = control.nodes(), {submission.run for submission in control.active()}
    yield f"Server {home.settings().address}; its certificate has {certificates.days_left(home.certificate)} days left"
    yield f"Roster {home.roster().fingerprint}; {sum(node.online for node in nodes)} of {len(nodes)} sites online"
    for node in nodes:
        yield f"  {'online' if node.online else 'offline':8} {node.card.name}"
    for run in home.runs():
        record, outcome, name = run.record, Outcome.read(run.folder), run.folder.name
        state = "under way" if name in active else record.finished or f"stopped ({outcome.cause or 'cut short'})"
        rounds = f"{record.rounds_done} of {record.settings.rounds} rounds"
        yield f"Run {name}, on data up to {record.settings.until}, {rounds}: {state}"
        lacking = [node.card.name for node in nodes if node.card.name not in outcome.delivered]
        if record.finished and record.adapter_round and lacking:
            yield f"  not delivered to {', '.join(lacking)}"
