"""What the user can tell the reader that the files do not."""

from dataclasses import dataclass, field

from fedchronos.errors import FedChronosError
from fedchronos.kinds import PRICES, Kind
from fedchronos.reading.meters.units import unit_named

ROLES = {
    "prices": ("date", "price", "market", "commodity", "state", "district", "variety", "grade", "unit"),
    "loads": ("timestamp", "time", "kwh", "building", "site", "unit"),
}
_OPTIONS = {"prices": ("market", "commodity", "state"), "loads": ("building", "site", "stamps")}
CONTENTS = {"prices": "prices", "loads": "meter data"}


@dataclass(frozen=True)
class ReadOptions:
    """``ReadOptions(**json.loads(json.dumps(asdict(options))))`` gives the same options back.

    Names, the unit and the order of dates apply only where a file is silent, so they serve files of several layouts.
    """

    market: str | None = None
    commodity: str | None = None
    state: str | None = None
    unit: str | None = None
    dates: str | None = None  # "dmy" or "mdy"
    columns: dict[str, str] = field(default_factory=dict)  # role -> heading, such as {"price": "Bhav"}
    encoding: str = "utf-8"
    building: str | None = None
    site: str | None = None
    stamps: str | None = None  # "start" or "end": which end of its interval a reading's time is

    def __post_init__(self) -> None:
        if self.dates not in (None, "dmy", "mdy"):
            raise FedChronosError(f"--dates must be dmy or mdy, not {self.dates!r}")
        if self.stamps not in (None, "start", "end"):
            raise FedChronosError(f"--stamps must be start or end, not {self.stamps!r}")
        roles = dict.fromkeys(ROLES["prices"] + ROLES["loads"])
        for role in self.columns:
            if role not in roles:
                raise FedChronosError(f"--columns takes ROLE=HEADING, and {role!r} is not among {', '.join(roles)}")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise FedChronosError(f"--encoding {self.encoding} is unknown; try utf-16 or cp1252") from None

    def require_fit(self, kind: Kind) -> None:
        foreign = [name for other, names in _OPTIONS.items() if other != kind.name for name in names]
        given = [name for name in foreign if getattr(self, name)]
        if self.unit and kind is PRICES and unit_named(self.unit):
            given.append(f"unit {self.unit}")
        if self.unit and kind is not PRICES and not unit_named(self.unit):
            raise FedChronosError(f"--unit of meter data must be kWh, Wh, MWh, kW, W or MW, not {self.unit!r}")
        refuse_foreign(kind, given + [f"columns {role}=" for role in self.columns if role not in ROLES[kind.name]])


def refuse_foreign(kind: Kind, options: list[str]) -> None:
    if options:
        raise FedChronosError(f"--{options[0]} does not apply to {CONTENTS[kind.name]}, which these files hold")
