"""Which row holds the headings, and which reader knows them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

from fedchronos_common.data.reading import limits
from fedchronos_common.data.reading.blanks import is_blank
from fedchronos_common.data.reading.headings import Layout, heading_texts
from fedchronos_common.data.reading.reader import Reader, Row, Sample

SAMPLE_ROWS = 5


def _sample(rows: Iterable[Row]) -> Sample:
    """Rows are looked at only if a reader needs them to decide."""
    return cache(lambda: list(islice((row for row in rows if not all(map(is_blank, row))), SAMPLE_ROWS)))


class Layouts:
    def __init__(self, readers: Iterable[Reader], mapping: Mapping[str, str]) -> None:
        """``mapping`` has the headings that the user gave for some roles."""
        *self._special, self._usual = sorted(readers, key=lambda reader: reader.precedence)
        self._mapping = mapping

    def _claimed(self, readers: list[Reader], name: str, headings: list[str], below: Iterable[Row]) -> Layout | None:
        sample = _sample(below)
        for reader in readers:
            if layout := reader.layout(name, headings, sample, self._mapping):
                return replace(layout, task=reader.schema.name)
        return None

    def find_heading_row(self, name: str, rows: Sequence[Row]) -> tuple[int, tuple[int, ...]]:
        """The likeliest row of headings among the first of ``rows``, and a score by which to compare such rows."""
        best: tuple[int, tuple[int, ...]] = (0, ())
        for index, row in enumerate(rows[: limits.MAX_TITLE_ROWS + 1]):
            headings = heading_texts(row[: limits.MAX_METER_COLUMNS])
            is_complete, known = self._usual.score(headings[: limits.MAX_COLUMNS], self._mapping)
            points = is_complete, known, sum(map(bool, headings))
            if points > best[1]:
                best = index, points
                if is_complete and known > 2:
                    break
            if not best[1][0] and self._claimed(self._special, name, headings, islice(rows, index + 1, None)):
                return index, (True, *points[1:])
        return best

    def of(self, name: str, row: Row, below: Iterable[Row]) -> Layout:
        limits.require_within(len(row), limits.MAX_METER_COLUMNS, "columns", name)
        headings = heading_texts(row)
        if layout := self._claimed(self._special, name, headings, below):
            return layout
        for reader in self._special:
            reader.refuse_near_miss(name, headings, self._mapping)
        layout = self._claimed([self._usual], name, headings, below)
        assert layout is not None
        return layout
