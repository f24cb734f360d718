"""Which rows are one site's: a market within its state, or a campus, or a building that is on none."""

import hashlib

import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, kind_of
from fedchronos.protocol import MOST_SITES


def split_sites(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each site's rows under its name, in the order of the names."""
    kind = kind_of(table)
    keys = ["site", table["building"].where(table["site"] == "", "")] if kind is LOADS else ["market", "state"]
    groups = table.groupby(keys, observed=True)
    if groups.ngroups > MOST_SITES:
        raise FedChronosError(
            f"{groups.ngroups:,} {kind.sites} are more than the {MOST_SITES:,} that a run can have: use --top"
        )
    sites = {f"{name} [{within}]" if name and within else name or within: rows for (name, within), rows in groups}
    return {name: sites[name] for name in sorted(sites)}


def site_id(name: str) -> str:
    """Name a site in paths and seeds, whatever characters its own name has."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def each_building_alone(loads: pd.DataFrame) -> pd.DataFrame:
    """Take buildings off their campuses, so that each is a site."""
    if kind_of(loads) is not LOADS:
        raise FedChronosError("--per-building is for meter files, and these files hold prices")
    names = loads["building"].where(loads["site"] == "", loads["building"] + " [" + loads["site"] + "]")
    return loads.assign(site="", building=names)
