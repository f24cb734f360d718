"""What the studies of prices and of loads both check and record, so that a folder can be resumed."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from fedchronos.errors import FedChronosError
from fedchronos.records import Record
from fedchronos.runs import LIBRARIES
from fedchronos.storage import read_record, require_vacant

MOST_SEEDS = 100
RECORDED = (*LIBRARIES, "transformers", "numpy", "statsforecast", "neuralforecast", "granite-tsfm")


def check_choices(methods: Collection[str], known: Collection[str], seeds: int) -> None:
    if unknown := set(methods) - set(known):
        raise FedChronosError(f"unknown methods {sorted(unknown)}: for these files, choose among {', '.join(known)}")
    if not 1 <= seeds <= MOST_SEEDS:
        raise FedChronosError(f"--seeds must be from 1 to {MOST_SEEDS}")


def require_same_plan(plan: Record, path: Path) -> None:
    if not path.exists():
        require_vacant(path.parent)
        return
    stored = read_record(type(plan), path)
    if differing := [name for name, value in plan if value != getattr(stored, name)]:
        raise FedChronosError(
            f"{path.parent} holds a comparison with another {', '.join(differing)}: choose another --out"
        )


@cache
def installed_versions() -> dict[str, str]:
    installed = {package.name.replace("_", "-"): package.version for package in distributions()}
    return {name: installed[name] for name in RECORDED if name in installed}
