"""Which column is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, PRICES, Kind
from fedchronos.reading import limits
from fedchronos.reading.names import name_key
from fedchronos.reading.units import split_unit

# Best first: a sheet with both a modal and an average price is read by its modal price.
_MODAL = "modal price, modal, p modal, modal rate, price modal, model price, मॉडल भाव, मोडल भाव, सर्वसाधारण दर"
_HEADINGS = {
    "date": "price date, arrival date, date, reported date, report date, date of arrival, t, दिनांक, तारीख",
    "price": f"{_MODAL}, price, wholesale price, average price, avg price, average, avg, rate, भाव, मूल्य, दर",
    "market": "market name, market, mandi name, mandi, apmc, market center, market centre, centre, मंडी, बाजार समिती",
    "commodity": "commodity name, commodity, cmdty, crop name, crop, item, product, फसल, जिंस, शेतमाल",
    "state": "state name, state, state/ut, राज्य",
    "district": "district name, district, जिला",
    "variety": "variety, variety name, किस्म",
    "grade": "grade, grade name",
    "unit": "price unit, unit of price, unit, units, इकाई",
}
_MODAL_KEYS = {name_key(heading) for heading in _MODAL.split(",")}
_DATED_HEADING = re.compile(r"\d{1,2}[-/. ]+(\d{1,2}|[a-z]{3,9})[-/., ]+\d{2,4}", re.IGNORECASE)


def heading_keys(headings: Mapping[str, str]) -> dict[str, list[str]]:
    return {role: [name_key(heading) for heading in listed.split(",")] for role, listed in headings.items()}


_KEYS = heading_keys(_HEADINGS)


@dataclass(frozen=True)
class Layout:
    headings: list[str]
    roles: dict[str, int]  # role -> position. Meter data's timestamp has the role "date"
    meters: tuple[int, ...] = ()  # the columns of readings; none in a price file

    @property
    def kind(self) -> Kind:
        return LOADS if self.meters else PRICES

    @property
    def most_rows(self) -> int:
        return limits.MAX_READINGS // len(self.meters) if self.meters else limits.MAX_ROWS

    @property
    def positions(self) -> list[int]:
        """The columns to load, apart from readings. The first is where a row says that it is a total."""
        return sorted({0, *self.roles.values()}.difference(self.meters))

    def heading(self, role: str) -> str:
        return self.headings[self.roles[role]]

    @property
    def is_modal(self) -> bool:
        return _key(self.heading("price"), True) in _MODAL_KEYS

    @property
    def is_data_gov_in(self) -> bool:
        """That portal always writes the day first. The underscore tells it from Agmarknet's "Arrival Date"."""
        portal = {"state", "district", "market", "commodity", "variety", "arrivaldate", "minprice", "modalprice"}
        return self.heading("date").lower() == "arrival_date" and portal <= {_key(text) for text in self.headings}

    @property
    def has_arrivals(self) -> bool:
        return any(_key(heading).startswith("arrivals") for heading in self.headings)


def price_roles(headings: list[str], mapping: Mapping[str, str]) -> set[str]:
    return {role for role in _KEYS if matching(headings, role, _KEYS, mapping)}


def price_layout(name: str, headings: list[str], mapping: Mapping[str, str]) -> Layout:
    limits.require_within(len(headings), limits.MAX_COLUMNS, "columns", name)
    found = {role: matching(headings, role, _KEYS, mapping) for role in _KEYS}
    roles = {role: only_candidate(name, headings, role, candidates) for role, candidates in found.items() if candidates}
    if missing := [role for role in ("date", "price") if role not in roles]:
        raise FedChronosError(f"{name}: {_why_unreadable(headings, roles, missing)}")
    return Layout(headings, roles)


def only_candidate(name: str, headings: list[str], role: str, candidates: list[int]) -> int:
    if len(candidates) > 1:
        rivals = " and ".join(repr(headings[position]) for position in candidates)
        raise FedChronosError(
            f"{name}: the columns {rivals} could each be the {role}. "
            f"Rename one, or choose with --columns {role}=HEADING"
        )
    return candidates[0]


def require_mapped(mapping: Mapping[str, str], layouts: list[Layout]) -> None:
    for role, heading in mapping.items():
        held = "date" if role == "timestamp" else role
        if not any(held in layout.roles and same_heading(layout.heading(held), heading) for layout in layouts):
            found = ", ".join([*filter(None, layouts[0].headings)][:50])
            raise FedChronosError(f"--columns {role}={heading}: no file has that heading. The first has: {found}")


def same_heading(one: str, other: str) -> bool:
    return _key(one) == _key(other)


def heading_texts(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else " ".join(str(cell)[: limits.MAX_NAME_LENGTH].split()) for cell in row]


@lru_cache(maxsize=1 << 14)
def _key(heading: str, is_price: bool = False) -> str:
    heading = re.sub("_x0020_", " ", heading, flags=re.IGNORECASE).strip(" *:")
    return name_key(split_unit(heading)[0] if is_price else heading)


def matching(headings: list[str], role: str, known: Mapping[str, list[str]], mapping: Mapping[str, str]) -> list[int]:
    """The columns that the user gave the role, or else those under the best of its ``known`` headings."""
    if role in mapping and (mapped := [i for i, text in enumerate(headings) if same_heading(text, mapping[role])]):
        return mapped
    taken = {_key(heading) for heading in mapping.values()}
    keys = ["" if taken and _key(heading) in taken else _key(heading, role == "price") for heading in headings]
    best = next((key for key in known[role] if key in keys), None)
    return [position for position, key in enumerate(keys) if key == best]


def _why_unreadable(headings: list[str], roles: dict[str, int], missing: list[str]) -> str:
    if not any(headings):
        return "the file is empty"
    if "date" in missing and sum(bool(_DATED_HEADING.search(heading)) for heading in headings) > 1:
        remedy = "Forecasts need one row per market and day, as in Agmarknet's Daily Price Arrival Report"
        if "market" in roles:
            return f"this table has a column for each date. {remedy}"
        return f"this is a summary of national averages, with no market column and a column for each date. {remedy}"
    found = ", ".join(heading[:40] for heading in [*filter(None, headings)][:12])
    example = " ".join(f"{role}=HEADING" for role in missing)
    return (
        f"no {' column and no '.join(missing)} column in the file, whose headings are: {found}. "
        f"Each row needs a date and a price. If the columns have other names, give --columns {example}. "
        "Meter data needs hourly or finer times, and a column of kWh (--columns kwh=HEADING) or one for each building"
    )
