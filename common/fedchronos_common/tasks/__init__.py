"""Each folder here is a kind of series. Other code knows nothing of it but the ``Task`` in its ``task.py``."""

import pkgutil
from functools import cache
from importlib import import_module

import pandas as pd

from fedchronos_common.errors import FedChronosError
from fedchronos_common.tasks.task import Task


@cache
def all_tasks() -> dict[str, Task]:
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    return {folder: import_module(f"{__name__}.{folder}.task").TASK for folder in folders}


def task_named(name: str) -> Task:
    if name not in all_tasks():
        raise FedChronosError(f"this release knows no series called {name!r}: upgrade FedChronos")
    return all_tasks()[name]


def default_task() -> Task:
    """Return the task of a server that is given no prior, and of files that no other task knows."""
    return max(all_tasks().values(), key=lambda task: task.reader.precedence)


def task_of(table: pd.DataFrame) -> Task:
    """Tell the task of a table that was read."""
    return next(task for task in all_tasks().values() if task.value in table.columns)


def require_task(table: pd.DataFrame, expected: str) -> Task:
    if (found := task_of(table)).name != expected:
        raise FedChronosError(f"the files hold {found.name}, and this run or prior is for {expected}")
    return found
