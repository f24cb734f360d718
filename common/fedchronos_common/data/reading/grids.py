"""Workbooks, and the HTML tables that the old Agmarknet portal saves as .xls."""

import io
from typing import Any

import lxml.etree
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from fedchronos_common.data.reading import limits
from fedchronos_common.data.reading.dates import looks_like_date
from fedchronos_common.data.reading.layouts import Layouts
from fedchronos_common.data.reading.sheet import Column, Sheet
from fedchronos_common.data.reading.sources import Warn
from fedchronos_common.errors import FedChronosError

Grid = list[list[Any]]


def read_workbook(name: str, content: bytes, layouts: Layouts, warn: Warn) -> list[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        tabs = [tab.name for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
        has_merges = b"opendocument" not in content[:200]  # calamine cannot list those of an .ods file
        grids = {f"{name} [{tab}]": _unmerged(book, tab, has_merges) for tab in tabs}
    except CalamineError as error:
        raise FedChronosError(f"{name} cannot be opened as a workbook ({error})") from None
    return _sheets(name, grids, "", layouts, warn)


def read_html(name: str, content: bytes, layouts: Layouts, warn: Warn) -> list[Sheet]:
    lowered = content.lower()
    if lowered.count(b"<table") > lowered.count(b"</table"):
        raise FedChronosError(f"{name} ends in the middle of its table. Download it again")
    page = lxml.etree.fromstring(content, lxml.etree.HTMLParser(encoding="utf-8", huge_tree=True))
    tables = page.xpath("//table[not(.//table)]")
    grids = {name if len(tables) == 1 else f"{name} [table {n}]": _unspanned(t) for n, t in enumerate(tables, 1)}
    title = content[: lowered.index(b"<table")].decode()[-1000:]
    return _sheets(name, grids, title, layouts, warn)


def _sheets(name: str, grids: dict[str, Grid], title: str, layouts: Layouts, warn: Warn) -> list[Sheet]:
    filled = {tab: grid for tab, grid in grids.items() if any(map(any, grid))}
    if not filled:
        raise FedChronosError(f"{name}: the file is empty")
    # A tab of notes is passed over, but one of dated figures is never lost to an unknown heading.
    tables = {tab: grid for tab, grid in filled.items() if _may_hold_data(tab, grid, layouts)} or filled
    for tab in [tab for tab in filled if tab not in tables]:
        warn(f"{tab}: passed over, as it holds no dated figures")
    return [_sheet(tab, grid, title, layouts) for tab, grid in tables.items()]


def _may_hold_data(name: str, grid: Grid, layouts: Layouts) -> bool:
    dated = [row for row in grid[: limits.MAX_TITLE_ROWS] if any(map(looks_like_date, row))]
    return (
        bool(layouts.find_heading_row(name, grid)[1][0])
        or any(sum(map(bool, row)) > 2 for row in dated)
        or len(dated) > 2
    )


def _sheet(name: str, grid: Grid, title: str, layouts: Layouts) -> Sheet:
    index, _ = layouts.find_heading_row(name, grid)
    body = grid[index + 1 :]
    layout = layouts.of(name, grid[index], body)

    def cells(position: int) -> list[Any]:
        return [row[position] if position < len(row) else "" for row in body]

    columns = {at: Column.of(cells(at)) for at in layout.positions}
    title = "\n".join([title, *(",".join(map(str, row)) for row in grid[:index])])
    return Sheet(
        name, layout, columns, index + 2, title, typed_by_people=True, figures={at: cells(at) for at in layout.meters}
    )


def _unmerged(book: CalamineWorkbook, title: str, has_merges: bool) -> Grid:
    """A cell merged downward applies to every row that it covers."""
    tab = book.get_sheet_by_name(title, load_merged_cells=has_merges)
    grid: Grid = tab.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in tab.merged_cell_ranges if has_merges else ():
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = grid[top][left]
    return grid


def _unspanned(table: Any) -> Grid:
    rows = list(table.iter("tr"))
    cells: list[dict[int, str]] = [{} for _ in rows]
    for index, row in enumerate(rows):
        position = 0
        for cell in row.iterchildren("td", "th"):
            while position in cells[index]:
                position += 1
            for covered in cells[index : index + _span(cell, "rowspan")]:
                covered[position] = "".join(cell.itertext()).strip()
            position += min(_span(cell, "colspan"), limits.MAX_COLUMNS)
    return [[row.get(position, "") for position in range(max(row, default=-1) + 1)] for row in cells]


def _span(cell: Any, attribute: str) -> int:
    span = cell.get(attribute, "").strip()
    return max(1, int(span)) if span.isdecimal() else 1
