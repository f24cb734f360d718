"""Progress: log messages, and bars that are shown whenever those are."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

PACKAGES = ("fedchronos", "fedchronos_client", "fedchronos_server", "fedchronos_common")


def show_progress(handler: logging.Handler | None = None) -> None:
    """Send the product's own messages to ``handler`` or standard error, unless they already go somewhere."""
    for logger in map(logging.getLogger, PACKAGES):
        if not logger.handlers:
            logger.addHandler(handler or logging.StreamHandler())
            logger.setLevel(logging.INFO)
            logger.propagate = False


def show_times() -> None:
    """Put the time before every message, as a service's log needs."""
    for logger in map(logging.getLogger, PACKAGES):
        for handler in logger.handlers:
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))


def progress(items: Iterable[Any], label: str) -> Any:
    from tqdm import tqdm

    shown = logging.getLogger("fedchronos").isEnabledFor(logging.INFO)
    # In a log file every refresh is a new line.
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, desc=label, disable=not shown, delay=2, mininterval=interval, leave=False)
