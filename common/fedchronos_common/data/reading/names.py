"""When two spellings are one name."""

import re
import unicodedata
from collections.abc import Callable

# Spaces, light punctuation and zero-width joiners. Not \W, which would strip the vowel signs of Indian scripts.
_IGNORED = re.compile(r"[\s.,()_\-\u2010-\u2015\u200b-\u200d\ufeff]+")
_APMC_SUFFIX = re.compile(r"(?<=\S)[\s,(-]+a\.?p\.?m\.?c[.)\s]*$", re.IGNORECASE)
_STATE_ALIASES = {
    "andamanandnicobarislands": "andamanandnicobar",
    "chattisgarh": "chhattisgarh",
    "keralam": "kerala",
    "nctofdelhi": "delhi",
    "orissa": "odisha",
    "pondicherry": "puducherry",
    "uttaranchal": "uttarakhand",
    "uttrakhand": "uttarakhand",
}


def name_key(name: str) -> str:
    """What all spellings of a name have in common."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold().replace("&", "and")) or name.strip()


def market_key(name: str) -> str:
    return name_key(_APMC_SUFFIX.sub("", name))


def state_key(name: str) -> str:
    key = name_key(name)
    return _STATE_ALIASES.get(key, key)


def building_key(name: str) -> str:
    """Stricter than ``name_key``, since punctuation tells buildings apart: 1.12 is not 11.2."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


KEYS: dict[str, Callable[[str], str]] = {"state": state_key, "market": market_key, "commodity": name_key}
