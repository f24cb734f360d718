"""Which column of a price file is which."""

import re
from collections.abc import Mapping

from fedchronos_common.data.reading import limits
from fedchronos_common.data.reading.headings import Layout, heading_keys, matching, only_candidate, price_key
from fedchronos_common.data.reading.names import name_key
from fedchronos_common.errors import FedChronosError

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
_KEYS = heading_keys(_HEADINGS)


def is_modal(layout: Layout) -> bool:
    return price_key(layout.heading("price")) in _MODAL_KEYS


def price_roles(headings: list[str], mapping: Mapping[str, str]) -> set[str]:
    return {role for role in _KEYS if matching(headings, role, _KEYS, mapping)}


def price_layout(name: str, headings: list[str], mapping: Mapping[str, str]) -> Layout:
    limits.require_within(len(headings), limits.MAX_COLUMNS, "columns", name)
    found = {role: matching(headings, role, _KEYS, mapping) for role in _KEYS}
    roles = {role: only_candidate(name, headings, role, candidates) for role, candidates in found.items() if candidates}
    if missing := [role for role in ("date", "price") if role not in roles]:
        raise FedChronosError(f"{name}: {_why_unreadable(headings, roles, missing)}")
    return Layout(headings, roles)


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
