"""A whole federation for trying out, made by one person who holds all its prices and keys."""

from pathlib import Path
from typing import Any

import pandas as pd

from fedchronos_client.service.joining import approve, make_keys
from fedchronos_common.artifacts.kit import SiteHome
from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.data.tables import write_csv
from fedchronos_common.errors import FedChronosError
from fedchronos_common.tasks import require_task
from fedchronos_common.tasks.reading import select
from fedchronos_server.membership import SMALLEST_COHORT
from fedchronos_server.provisioning.kits import Kits
from fedchronos_server.service.operating import create_run

TRIAL_RUN, TRIAL_SITES = "demo", 15
MARK = "TRIAL.txt"


def populate(kits: Kits, prices: pd.DataFrame, choices: dict[str, Any]) -> dict[str, Path]:
    """Give the best-reported markets the kits 01, 02 and so on, ready to start, and the server a run to resume."""
    task = require_task(prices, Prior.read(kits.server.prior).card.kind)
    if "until" in choices:
        prices = task.up_to(prices, choices["until"])
    sites = task.split_sites(select(prices, top=TRIAL_SITES))
    if len(sites) < SMALLEST_COHORT:
        raise FedChronosError(
            f"a federation needs {SMALLEST_COHORT} {task.sites}, and these {task.name} have {len(sites)}"
        )
    last_day = max(rows[task.time].max() for rows in sites.values()).date()
    create_run(kits.server, TRIAL_RUN, {"crops": task.public_names(prices)} | choices | {"until": last_day})
    places = kits.add(list(sites), [f"{number:02}" for number in range(1, len(sites) + 1)])
    homes = [SiteHome(kits.folder / place) for place in places.values()]
    roster = kits.enrol([make_keys(home) for home in homes])
    for home, rows in zip(homes, sites.values(), strict=True):
        approve(home, roster, roster.fingerprint)
        write_csv(rows, home.prices / f"{task.name}.csv")
    (kits.folder / MARK).write_text("For trying out only: one person made every key of this federation.\n")
    return places
