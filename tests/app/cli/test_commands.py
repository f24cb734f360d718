import json
import subprocess
import sys

import pandas as pd
import pytest

from fedchronos.cli.main import main
from fedchronos_common.data.tables import write_csv


@pytest.fixture
def file(prices, tmp_path):
    names = dict(zip(prices["market"].unique(), ["=1+1", "../x", "लासलगाव", "Pune"], strict=True))
    write_csv(prices.assign(market=prices["market"].map(names)), tmp_path / "prices.csv")
    return tmp_path / "prices.csv"


def call(*words):
    return main([str(word) for word in words])


def test_from_a_price_file_to_forecasts_and_a_backtest(file, tmp_path, small_prior, capsys):
    run, out = tmp_path / "run", tmp_path / "forecasts.csv"
    assert call("train", file, "--out", run, "--until", "2025-09-30", "--prior", small_prior, "--local-steps", 1) == 0
    assert "Privacy spent: epsilon 4.231" in capsys.readouterr().out
    assert call("forecast", file, "--run", run, "--origin", "2025-09-30", "--origin", "2025-10-31", "--out", out) == 0
    table = pd.read_csv(out)
    assert list(table.columns[:14]) == [
        "state",
        "market",
        "commodity",
        "origin",
        "date",
        *(f"0.{n}" for n in range(1, 10)),
    ]
    assert len(table) == 8 * 2 * 64
    assert set(table["market"]) == {"'=1+1", "../x", "लासलगाव", "Pune"}
    assert {path.name for path in tmp_path.iterdir()} == {"prices.csv", "run", "forecasts.csv"}
    capsys.readouterr()
    assert call("backtest", file, "--run", run, "--horizon", 30, "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert all(scores[name] > 0 for name in ("mae", "rmse", "mape", "cv_rmse", "last_price_mae"))
    assert [band["horizon"] for band in scores["by_horizon"]] == ["1-7", "8-14", "15-30"]
    assert call("ledger", "show", run) == 0
    assert capsys.readouterr().out.count("3 releases, epsilon 4.231") == 4


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "--epsilon", "0"], "epsilon"),
        (["train", "--epsilon", "nan"], "epsilon"),
        (["train", "--rounds", "0"], "rounds"),
        (["train", "--strategy", "median"], "--no-privacy"),
        (["train", "--until", "1999-01-01"], "the first price is from"),
        (["train", "--until", "2023-02-01"], "too little history"),
        (["train", "--prior", "nowhere"], "not a prior"),
        (["train", "--device", "tpu"], "unknown device"),
        (["forecast", "--horizon", "193"], "from 1 to 192"),
        (["forecast", "--origin", "1999-01-01"], "the first price is from"),
        (["forecast", "--run", "nowhere"], "not a run"),
        (["pretrain", "--steps", "-1"], "steps"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(file, tmp_path, capsys, words, cause):
    assert call(words[0], file, "--out", tmp_path / "out", *words[1:]) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["prices.csv"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", '{"format": 99}', "upgrade FedChronos"),
        ("run.json", '{"format": 1', "is damaged"),
        ("adapter/adapter_model.safetensors", "junk", "is damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(file, tmp_path, small_prior, capsys, name, content, cause):
    run = tmp_path / "run"
    call("train", file, "--out", run, "--prior", small_prior, "--rounds", 1, "--local-steps", 1)
    (run / name).write_text(content)
    assert call("forecast", file, "--run", run, "--out", tmp_path / "out.csv") == 1
    assert cause in capsys.readouterr().err


def test_a_prior_is_never_applied_to_another_model(file, tmp_path, small_prior, make_bolt, capsys):
    assert call("train", file, "--out", tmp_path / "run", "--prior", small_prior, "--model", make_bolt(1)) == 1
    assert "another base model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from fedchronos.cli.main import build_parser; build_parser()", {"numpy", "pandas", "torch", "flwr"}),
        ("import fedchronos_client.app", {"torch", "pandas"}),
    ],
)
def test_what_must_start_quickly_imports_nothing_heavy(code, heavy):
    listed = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not heavy & set(listed.split())


def test_an_output_never_replaces_a_runs_files_or_another_output(file, tmp_path, capsys):
    (tmp_path / "run.json").write_text("{}")
    assert call("report", tmp_path, "--out", tmp_path / "run.json") == 1
    assert "may belong to a run" in capsys.readouterr().err
    assert call("forecast", file, "--out", tmp_path / "same", "--html", tmp_path / "same") == 1
    assert (tmp_path / "run.json").read_text() == "{}"
