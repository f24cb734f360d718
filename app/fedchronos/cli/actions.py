"""Commands that have actions of their own, as in ``fedchronos site check FOLDER``."""

import argparse
from collections.abc import Callable
from pathlib import Path

Action = Callable[[argparse.Namespace], None]


def action_adder(parser: argparse.ArgumentParser, folder: str) -> Callable[[Action], argparse.ArgumentParser]:
    """Return a function that makes an action of a function, named after it and explained by its docstring."""
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(action: Action) -> argparse.ArgumentParser:
        added = actions.add_parser(action.__name__.strip("_"), help=action.__doc__, description=action.__doc__)
        added.add_argument("folder", type=Path, help=folder)
        added.set_defaults(action=action)
        return added

    return add
