"""Units of price: how they are written, and how they convert."""

import re

QUINTAL, KILOGRAM = "Rs/quintal", "Rs/kg"
CURRENCY = r"(?:₹|(?<![a-z])(?:rupees?|rs|inr)(?![a-z])\.?|रु\.?)"

_MEASURES = {
    "kg": "kg kgs kilo kilogram kilograms किलो",
    "quintal": "quintal quintals qtl qtls qtl. qui qntl q क्विंटल",
    "tonne": "tonne tonnes ton tons mt metrictonne metrictonnes",
    "dozen": "dozen doz",
    "piece": "piece pieces pc pcs",
}
_SPELLINGS = {spelling: measure for measure, spellings in _MEASURES.items() for spelling in spellings.split()}
_KILOGRAMS = {"kg": 1, "quintal": 100, "tonne": 1000}
_PER = r"(?:/|\bper\b)"
_MEASURE = rf"(?:\d+\s*)?(?:{'|'.join(map(re.escape, sorted(_SPELLINGS, key=len, reverse=True)))})(?!\w)"
_HEADING_TAIL = re.compile(
    rf"[\s(\[,-]*(?:\bin\s+)?({CURRENCY}.*|(?<=[(\[])\w+ ?/.+|{_PER}.+|(?<=[(\[\s]){_MEASURE}\W*$)", re.I
)
_IN_TITLE = re.compile(rf"(?:{CURRENCY}\s*/|\bper\b)\s*({_MEASURE})", re.IGNORECASE)


def canonical_unit(text: str) -> str:
    """One spelling for each unit, such as Rs/quintal or Rs/20 kg; "" if the text names no measure."""
    text = re.sub(rf"{CURRENCY}|[()\[\].*:]", " ", text.casefold()).strip()
    currency, _, measure = re.sub(r"\bper\b", "/", text).rpartition("/")
    amount, name = re.findall(r"^(\d*)\s*(.*)", measure.strip(" -"), re.DOTALL)[0]
    name = _SPELLINGS.get("".join(name.split()), name)
    if (amount, name) == ("100", "kg"):
        return QUINTAL
    return f"{currency.strip().upper() or 'Rs'}/{'' if amount in ('', '1') else f'{amount} '}{name}" if name else ""


def split_unit(heading: str) -> tuple[str, str]:
    """ "Modal Price (Rs./Quintal)" is the modal price, in Rs/quintal."""
    heading = heading.replace("_", " ")
    tail = _HEADING_TAIL.search(heading)
    return (heading[: tail.start()], canonical_unit(tail[1])) if tail else (heading, "")


def unit_in_title(title: str) -> str:
    units = {canonical_unit(measure) for measure in _IN_TITLE.findall(title)}
    return units.pop() if len(units) == 1 else ""


def conversion(source: str, target: str) -> float | None:
    """What a price in ``source`` is multiplied by to be in ``target``; None unless both are rupees for a weight."""
    weights = [re.fullmatch(r"Rs/(?:([1-9]\d*) )?(kg|quintal|tonne)", unit) for unit in (source, target)]
    kilograms = [int(weight[1] or 1) * _KILOGRAMS[weight[2]] for weight in weights if weight]
    return kilograms[1] / kilograms[0] if len(kilograms) == 2 else None
