"""Filling the templates. Everything is escaped, so users' names stay text."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedchronos_common.storage import write_atomically

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def write_page(template: str, path: Path, **values: object) -> None:
    write_atomically(path, _TEMPLATES.get_template(template).render(**values).encode())
