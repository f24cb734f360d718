"""What users do in good faith bends no forecast, and fails clearly where it must fail."""

from datetime import date, datetime, timedelta

import openpyxl
import pandas as pd
import pytest

import fedchronos
import fedchronos.api
from fedchronos.cli.main import main
from fedchronos_common.data.tables import write_csv


@pytest.fixture
def forecast(tmp_path, small_prior, capsys):
    def run(table, out, *options, status=0):
        write_csv(table, tmp_path / "in.csv")
        words = ["forecast", tmp_path / "in.csv", "--run", small_prior, "--out", tmp_path / out, *options]
        assert main(list(map(str, words))) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("days_late", [330, 3650])
@pytest.mark.parametrize(("kind", "time"), [("prices", "date"), ("loads", "timestamp")])
def test_a_row_with_a_mistyped_year_is_set_aside_and_named(request, caplog, kind, time, days_late):
    table = request.getfixturevalue(kind)
    wrong = table.tail(1).assign(**{time: table[time].max() + timedelta(days_late)})
    assert fedchronos.prepare(pd.concat([table, wrong]))[time].max() == table[time].max()
    assert f"{wrong[time].iloc[0]:%Y-%m-%d}" in caplog.text


def test_a_history_that_is_taken_up_again_today_is_believed(prices):
    today = pd.Timestamp(date.today())
    assert fedchronos.prepare(pd.concat([prices, prices.tail(1).assign(date=today)]))["date"].max() == today


def test_choosing_a_market_does_not_hide_that_it_is_stale(prices, forecast, tmp_path):
    market = prices["market"].iloc[0]
    table = prices[(prices["market"] != market) | (prices["date"] < "2025-10-01")]
    assert "2 stale" in forecast(table, "out.csv", "--markets", market)
    assert set(pd.read_csv(tmp_path / "out.csv")["origin"]) == {"2025-12-31"}


def test_an_output_has_the_format_that_its_suffix_names(prices, forecast, tmp_path):
    names = dict(zip(prices["market"].unique(), ["=1+1", "{=A1}", "http://x", "007"], strict=True))
    table = prices.assign(market=prices["market"].map(names))
    for name in ("out.csv", "out.XLSX", "out.parquet"):
        forecast(table, name)
    medians = pd.read_csv(tmp_path / "out.csv")["0.5"].tolist()
    assert pd.read_parquet(tmp_path / "out.parquet")["0.5"].tolist() == medians
    _, *rows = openpyxl.load_workbook(tmp_path / "out.XLSX").active.rows
    assert [row[9].value for row in rows] == medians
    assert {(row[1].value, row[1].data_type) for row in rows} == {(name, "s") for name in names.values()}
    assert rows[0][4].value == datetime(2026, 1, 1)


@pytest.mark.parametrize(
    ("out", "cause"), [(".", "is a folder"), ("x.xls", "not as .xls"), ("in.csv/x.csv", "is a file")]
)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(prices, forecast, monkeypatch, out, cause):
    monkeypatch.delattr(fedchronos.api, "forecast")
    assert cause in forecast(prices, out, status=1)


def test_running_out_of_memory_is_said_plainly(prices, forecast, monkeypatch):
    import torch

    monkeypatch.setattr(fedchronos.api, "forecast", lambda *_, **__: torch.empty(2**50))
    assert "not enough memory" in forecast(prices, "out.csv", status=1)


def test_python_is_told_of_rows_that_were_left_out(prices, caplog):
    fedchronos.prepare(prices.head(800).assign(price=[-1.0] * 434 + [1.0] * 366))
    assert "Left out 434 rows with a zero or negative price" in caplog.text
