import pandas as pd
import pytest

import fedchronos
from fedchronos.cli.main import main
from fedchronos.experiments.loads.records import Job, LoadResult, Score, load_summary
from fedchronos.experiments.loads.test_set import TestSet
from fedchronos.simulated import simulate_loads
from fedchronos_common.data.tables import write_csv
from fedchronos_common.errors import FedChronosError

BUDGET = {"steps": 3, "batch_size": 4, "context": 192}


def test_a_study_runs_resumes_and_reports(public_loads, loads, small_model, tmp_path, capsys):
    files = {"real": public_loads, "test": loads, "simulated": simulate_loads(sites=1, days=30).assign(site="")}
    files["simulated"]["building"] += " in another year"
    for name, table in files.items():
        write_csv(table, tmp_path / f"{name}.csv")
    out = tmp_path / "study"
    words = [
        "compare",
        tmp_path / "real.csv",
        "--test",
        tmp_path / "test.csv",
        "--simulated",
        tmp_path / "simulated.csv",
    ]
    words += ["--out", out, "--model", small_model, "--steps", 3, "--batch-size", 4, "--seeds", 1, "--shares", 0.5, 1]

    def compare(*more):
        return main(list(map(str, [*words, *more])))

    assert compare("--methods", "last-week", "bolt-pretrained", "bolt-contrastive") == 0
    first = {path: path.stat().st_mtime_ns for path in (out / "results").iterdir()}
    assert compare("--methods", "bolt-contrastive", "bolt-fine-tuned") == 0
    assert len(first) == 4 and first == {path: path.stat().st_mtime_ns for path in first}
    summary = pd.read_csv(out / "summary.csv")
    contrastive = summary[summary["method"] == "bolt-contrastive"]
    assert set(zip(contrastive["share"], contrastive["shots"], strict=True)) == {(0.5, "zero"), (1, "zero"), (1, "few")}
    assert set(summary["horizon"]) == {"24", "96", "192", "all"} and summary["site"].nunique() == 4
    assert contrastive[["gain_over_pretrained_low", "gain_over_fine_tuned_high"]].notna().all(axis=None)
    assert all(
        title in (out / "report.html").read_text() for title in ("Few-shot", "Size of the", "contrastive encoder")
    )
    assert compare("--steps", 4) == 1 and "another families" in capsys.readouterr().err


def test_ttm_and_a_network_from_scratch_take_part(loads, public_loads, small_ttm, tmp_path):
    pytest.importorskip("neuralforecast")
    methods = ["ttm-plain", "ttm-full-real-only", "lstm"]
    summary = fedchronos.compare(
        public_loads, tmp_path / "study", model=small_ttm, methods=methods, seeds=1, shares=[1], **BUDGET
    )
    assert set(summary["method"]) == set(methods) and summary["cv_rmse"].between(0.01, 3).all()
    assert set(summary["shots"][summary["method"] == "lstm"]) == {"half"}


def test_no_method_may_learn_from_a_scored_hour(loads, tmp_path):
    test_set = TestSet(loads, 512)
    assert test_set.beginnings(0.5)["timestamp"].max() <= test_set.line.moments(test_set.origin).min()
    with pytest.raises(FedChronosError, match="a test must be unseen"):
        fedchronos.compare(loads, tmp_path / "study", test=loads.assign(site="Elsewhere " + loads["site"]))
    with pytest.raises(FedChronosError, match="all zeros"):
        TestSet(loads.assign(kwh=0.0), 512)


def test_gains_are_paired_over_buildings():
    def result(method, seed, factor):
        scores = [
            Score(shots="zero", site="", building=str(n), horizon=24, cv_rmse=factor * n / 10) for n in range(1, 9)
        ]
        return LoadResult(job=Job(method, 1.0, seed), device="cpu", versions={}, scores=scores)

    summary = load_summary(
        [result("bolt-pretrained", 0, 1), result("bolt-plain", 0, 0.9), result("bolt-plain", 1, 0.9)]
    )
    row = summary[summary["method"] == "bolt-plain"].iloc[0]
    assert row["cv_rmse_low"] < 0.35 < row["cv_rmse"] == pytest.approx(0.405) and row["cv_rmse_high"] > 0.5
    assert [row["gain_over_pretrained_low"], row["gain_over_pretrained_high"]] == pytest.approx([10, 10])
    assert row["share_under_0.3"] == 3 / 8
