"""How much the reader takes. The national file of two years has 737,392 rows."""

from datetime import date, timedelta

from fedchronos_common.errors import FedChronosError

MAX_ROWS = 20_000_000  # over all files of one reading
MAX_READINGS = 100_000_000  # of meters, over all files. UCI Electricity has 52 million
MAX_FILES = 20_000
MAX_BYTES = 2_000_000_000  # of one file, unpacked
MAX_JSON_OR_HTML_BYTES = 500_000_000  # these grow about tenfold when parsed
MAX_COLUMNS = 1_000
MAX_METER_COLUMNS = 10_000
MAX_NAME_LENGTH = 200
MAX_TITLE_ROWS = 100
MAX_NESTING = 3  # archives within archives
FIRST_YEAR = 1970


def last_day() -> date:
    """Return the last day that a row may have. A day's grace allows for time zones."""
    return date.today() + timedelta(1)


def require_within(count: int, limit: int, what: str, where: object) -> None:
    if count > limit:
        raise FedChronosError(f"{where}: more than the limit of {limit:,} {what}")
