"""Telling which names mean one commodity: portals write ``Ragi``, ``Ragi (Finger Millet)`` and ``RAGI``."""

import re
from collections.abc import Iterable

# In brackets these name another product, with another season: Coriander(Leaves), Cowpea(Veg), Turmeric(raw).
OTHER_PRODUCTS = frozenset({"leave", "veg", "green", "raw", "oil", "seed", "dal", "flour"})
SPELLINGS = {"soybean": "soyabean", "drychilli": "drychillie", "sesame": "sesamum", "corrianderseed": "coriander"}


def commodity_key(name: str) -> str:
    key = re.sub(r"[\s()/,._'-]+", "", name.casefold()).removesuffix("s")
    return SPELLINGS.get(key, key)


def _names(text: str) -> set[str]:
    return {commodity_key(part) for part in re.split(r"[()/,]", text)} - {""}


def find_commodity(name: str, known: Iterable[str]) -> str | None:
    """Return the known commodity that ``name`` means, or None if there is none or more than one."""
    by_key = {commodity_key(candidate): candidate for candidate in known}
    if commodity_key(name) in by_key:
        return by_key[commodity_key(name)]
    main, _, brackets = name.partition("(")
    matches = [
        candidate
        for candidate in by_key.values()
        if _names(main) & _names(candidate) and _names(brackets) & OTHER_PRODUCTS == _names(candidate) & OTHER_PRODUCTS
    ]
    return matches[0] if len(matches) == 1 else None
