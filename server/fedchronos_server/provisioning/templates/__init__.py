"""The files that a deployment writes for other programs: nginx, systemd, Compose and Flower."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> bytes:
    loader = PackageLoader("fedchronos_server.provisioning")
    templates = Environment(loader=loader, undefined=StrictUndefined, keep_trailing_newline=True)
    return templates.get_template(template).render(values).encode()
