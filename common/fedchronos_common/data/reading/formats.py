"""Tells a file's format by its content, since the portals' file names mislead."""

import codecs
import re
from collections.abc import Iterator

from fedchronos_common.data.reading import limits
from fedchronos_common.data.reading.delimited import read_delimited
from fedchronos_common.data.reading.grids import read_html, read_workbook
from fedchronos_common.data.reading.layouts import Layouts
from fedchronos_common.data.reading.records import read_json, read_parquet
from fedchronos_common.data.reading.sheet import Sheet
from fedchronos_common.data.reading.sources import ZIP_MAGIC, Warn, unpacked
from fedchronos_common.errors import FedChronosError

_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
_JSON = re.compile(rb'\s*(\[\s*[{\]]|\{\s*["}])')
_HTML = re.compile(rb"<table[\s>].*?<tr[\s>]", re.IGNORECASE | re.DOTALL)


def read_files(name: str, content: bytes, encoding: str, layouts: Layouts, warn: Warn) -> Iterator[list[Sheet]]:
    """The sheets of each plain file that a file is or holds."""
    for member, plain in unpacked(name, content, warn):
        yield _read_sheets(member, plain, encoding, layouts, warn)


def _read_sheets(name: str, content: bytes, encoding: str, layouts: Layouts, warn: Warn) -> list[Sheet]:
    if content.startswith(b"PAR1"):
        return [read_parquet(name, content, layouts)]
    if content.startswith((ZIP_MAGIC, _OLD_EXCEL_MAGIC)):
        return read_workbook(name, content, layouts, warn)
    content = _as_utf8(name, content, encoding)
    if not content or content.isspace():
        raise FedChronosError(f"{name}: the file is empty")
    is_json = _JSON.match(content)
    if not (is_json or _HTML.search(content, 0, 200_000)):
        return [read_delimited(name, content, layouts)]
    limits.require_within(len(content), limits.MAX_JSON_OR_HTML_BYTES, "bytes of JSON or HTML", name)
    return [read_json(name, content, layouts)] if is_json else read_html(name, content, layouts, warn)


def _as_utf8(name: str, content: bytes, encoding: str) -> bytes:
    if encoding == "utf-8" and content.isascii():
        return content  # spares two copies of a large file
    try:
        return content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError:
        raise FedChronosError(
            f'{name} is not a workbook, Parquet or {encoding} text. Save it as "CSV UTF-8" or .xlsx, or give '
            '--encoding (cp1252 for Excel\'s plain "CSV", utf-16 for its "Unicode Text")'
        ) from None
