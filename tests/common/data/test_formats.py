import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from fedchronos_common.data.reading import limits
from fedchronos_common.errors import FedChronosError

HEAD = "Market,Commodity,Date,Modal Price\n"
CSV = HEAD + "Alpha,Onion,2024-01-13,1600\nAlpha,Onion,2024-02-14,1700\n"
DAYS = [("Alpha", "2024-01-13", 1600), ("Alpha", "2024-02-14", 1700)]
ROWS = [line.split(",") for line in CSV.splitlines()]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
HTML = (
    "<table>" + "".join("<tr>" + "".join(f"<td> <b>{c}</b></td>" for c in row) + "</tr>" for row in ROWS) + "</table>"
)
FRAME = pd.read_csv(io.StringIO(CSV), parse_dates=["Date"])


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarred(text):
    packed, member = io.BytesIO(), tarfile.TarInfo("a.csv")
    member.size = len(text)
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


SAME = {
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "old line ends": CSV.replace("\n", "\r"),
    "mark, title and blanks": "\ufeffPrices; by date, 2024\r\n\r\n" + CSV.replace("\n", "\r\n,,,\r\n\r\n"),
    "excel's hint": "sep=;\n" + CSV.replace(",", ";"),
    "trailing separators": HEAD + CSV[len(HEAD) :].replace("\n", ",\n"),
    "footer": CSV + "Source: the market's register of 2024",
    "repeated headings": CSV.replace("1600\n", "1600\n" + HEAD),
    "space before quotes": CSV.replace("Onion", ' "Onion"').replace("1600", ' "1,600"').replace("1700", ' "1700"'),
    "html": "Report<div>" + HTML,
    "json": json.dumps({"records": RECORDS}),
    "json list": json.dumps(RECORDS),
    "json from pandas": json.dumps([r | {"Date": pd.Timestamp(r["Date"]).value // 10**6} for r in RECORDS]),
    "parquet": FRAME.to_parquet(),
    "parquet of categories": FRAME.astype({"Market": "category"}).set_index("Date").to_parquet(),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "tar": tarred(CSV),
    "zip": zipped({"a.csv": CSV, "__MACOSX/._a.csv": "\0", "README.md": "hello"}),
    "tab per month": {
        "Notes": [["Kept by the clerk"]],
        "Jan": [["January"], [], ROWS[0], ["Alpha", "Onion", date(2024, 1, 13), 1600]],
        "Feb": [ROWS[0][::-1], ["1,700.00", 45336, "Onion", "Alpha"]],
        "Mar": [ROWS[0]],
        "Apr": [],
    },
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_days(form, days):
    assert days(SAME[form]) == DAYS


BROKEN = {
    "empty": ("", "is empty"),
    "headings only": (HEAD, "no prices in"),
    "unquoted thousands": (CSV.replace("1700", "1,700"), "row 3 has 5 cells under 4 headings"),
    "stray quote": (CSV.replace("Alpha", '"Alpha', 1), "row 2: a quotation mark"),
    "stray quote in a note": (CSV.replace("\n", ",x\n").replace("1600,x", '1600,"x'), "row 2: a quotation mark"),
    "other encoding": (CSV.encode("utf-16"), "--encoding"),
    "cut gzip": (SAME["gzip"][:-9], "cut short"),
    "cut zip": (SAME["zip"][:-30], "cut short"),
    "cut parquet": (SAME["parquet"][:-9], "cut short"),
    "cut html": (HTML[:-30], "ends in the middle"),
    "cut json": (SAME["json"][:-9], "not valid JSON"),
    "error reply": ('{"error": "Key not authorised"}', "no price records"),
    "not a workbook": (b"\xd0\xcf\x11\xe0 and nothing more", "as a workbook"),
    "two price columns": (CSV.replace("Modal Price", "Modal Price,modal_price"), "could each be the price"),
    "tab with unknown headings": ({"Jan": ROWS, "Feb": [list("abcd"), ROWS[1]]}, r"\[Feb\]: no date column"),
    "a column a day": ("Market,01-01-2024,02-01-2024\nAlpha,1,2\n", "a column for each date"),
}


@pytest.mark.parametrize("form", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(form, read):
    content, cause = BROKEN[form]
    with pytest.raises(FedChronosError, match=cause):
        read(content)


def test_another_encoding_is_read_when_named(days):
    assert days(CSV.encode("utf-16"), encoding="utf-16") == DAYS


def test_a_cell_that_spans_rows_does_not_shift_the_next(days):
    html = HTML.replace("<td> <b>Onion</b></td>", '<td rowspan="2">Onion</td>', 1)
    assert days(html.replace("<td> <b>Onion</b></td>", "")) == DAYS


def test_a_merged_cell_applies_to_its_rows(save, days):
    path = save({"Sheet": ROWS}, "a.xlsx")
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B2:B3")
    book.save(path)
    assert days(path) == DAYS


def test_a_folder_is_read_in_the_order_of_its_names_without_lock_files(save, days, read):
    for name, price in (("report.csv", "1"), ("report (2).csv", "2"), ("report (10).csv", "1600")):
        folder = save(CSV.replace("1600", price), f"exports/2024/{name}").parent.parent
    lock = save(b"\x05owner\xff", "exports/~$report.xlsx")
    save("hello", "exports/notes.txt")
    assert days(folder, lock) == DAYS
    assert "notes.txt" in read(folder).report.warnings[0]


@pytest.mark.parametrize(
    ("limit", "value", "contents"),
    [
        ("MAX_ROWS", 2, [CSV]),
        ("MAX_ROWS", 1, [SAME["parquet"]]),
        ("MAX_ROWS", 3, [CSV, CSV]),
        ("MAX_BYTES", 50, [CSV]),
        ("MAX_BYTES", 500, [gzip.compress(CSV.encode() * 99)]),
        ("MAX_BYTES", 500, [zipped({"a.csv": CSV * 99})]),
        ("MAX_JSON_OR_HTML_BYTES", 50, [HTML]),
        ("MAX_FILES", 1, [CSV, CSV]),
        ("MAX_NESTING", 1, [gzip.compress(SAME["gzip"])]),
        ("MAX_NAME_LENGTH", 200, [CSV.replace("Alpha", "a" * 201)]),
        ("MAX_COLUMNS", 4, [CSV.replace("\n", ",x\n")]),
    ],
    ids=range(11),
)
def test_input_past_a_limit_is_refused(limit, value, contents, read, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(FedChronosError, match=f"limit of {value} "):
        read(*contents)
