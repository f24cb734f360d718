"""The ServerApp of a deployment: takes a run's folder to its end, and hands the adapter to the sites."""

import logging
import os
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedchronos_common import protocol
from fedchronos_common.artifacts.publication import StoredPublication
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_common.progress import show_progress, show_times
from fedchronos_common.storage import read_record
from fedchronos_server.assignment import LOG_FILE, PUBLICATION, PUBLICATION_FILE, RUNS_VARIABLE, Assignment, Outcome
from fedchronos_server.cohort import Cohort, Member, failures
from fedchronos_server.patient_grid import PatientGrid
from fedchronos_server.remote import RemoteMembership, await_sites, deliver, online, tell
from fedchronos_server.rounds import Federation

log = logging.getLogger(__name__)
app = ServerApp()


def carry_out(assignment: Assignment, run: Run, grid: Any) -> None:
    members = [Member(*member) for member in assignment.members]
    cohort = Cohort(grid, (), assignment.timeout).only(await_sites(grid, members, assignment.wait))
    if run.record.finished:
        run.finish(run.record.finished)
    else:
        absent = {member.name: "not online" for member in members if member not in cohort.members}
        Outcome.note(run.folder, left_out=absent)
        if absent:
            log.warning("Absent:%s", failures(absent))
        Federation(run, RemoteMembership(run, cohort, grid.lost)).train()
    if run.record.has_result:
        if not (present := online(grid, members)):
            raise FedChronosError("no site is online to take the adapter")
        taken = deliver(run, cohort.only(present))
        Outcome.note(run.folder, delivered=tuple(sorted({*Outcome.read(run.folder).delivered, *taken})))
        log.info("Delivered the adapter to %d sites", len(taken))


def publish(assignment: Assignment, folder: Path, grid: Any) -> None:
    stored, members = (
        read_record(StoredPublication, folder / PUBLICATION_FILE),
        [Member(*each) for each in assignment.members],
    )
    cohort = Cohort(grid, (), assignment.timeout).only(online(grid, members))
    taken, causes = tell(cohort, protocol.PUBLISH, stored.terms, stored.array)
    absent = {member.name: "not online" for member in members if member not in cohort.members}
    Outcome.note(folder, delivered=[member.name for member in taken], left_out=absent | causes)


@app.main()
def main(grid: Grid, context: Context) -> None:
    assignment = Assignment.model_validate_json(str(context.run_config["task"]))
    folder = Path(os.environ[RUNS_VARIABLE], assignment.run)
    show_progress(logging.FileHandler(folder / LOG_FILE, encoding="utf-8"))
    show_times()
    try:
        if assignment.run == PUBLICATION:
            publish(assignment, folder, PatientGrid(grid))
            return
        run = Run.open(folder)
        with run.locked():
            carry_out(assignment, run, PatientGrid(grid))
    except (FedChronosError, OSError) as error:
        log.error("Stopped: %s", error)
        Outcome.note(folder, cause=str(error))
