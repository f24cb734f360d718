"""A new kind of series is one new folder: this one holds daily rainfall."""

import sys

import numpy as np
import pandas as pd
import pytest

from fedchronos_common import tasks

FOLDER = """
import numpy as np
import pandas as pd
import torch

from fedchronos_common.data.reading.headings import Layout
from fedchronos_common.data.reading.reader import Reader
from fedchronos_common.data.timeline import Timeline
from fedchronos_common.tasks.recipe import Recipe
from fedchronos_common.tasks.task import LAST_DAY, Task


class RainReader(Reader):
    contents, roles = "rainfall", ("gauge", "date", "mm")

    def layout(self, name, headings, sample, mapping):
        if headings == list(self.roles):
            return Layout(headings, {role: place for place, role in enumerate(headings)})

    def table(self, files, options, report):
        sheets = [sheet for sheets in files for sheet in sheets]
        rows = [{role: sheet.column(role).map(str, object) for role in self.roles} for sheet in sheets]
        return pd.concat(map(pd.DataFrame, rows)).astype({"date": "datetime64[us]", "mm": float}).assign(region="")


class RainRecipe(Recipe):
    def lay_out(self, table):
        return Timeline.of(table, TASK)

    def batch(self, line, observations, until):
        return {"context": line.history(observations, self.context), "target": line.future(observations, 64, until)}

    def loss(self, batch, adapters):
        return self.backbone.loss(batch["context"], batch["target"], adapters)

    def moves(self, line, observation, origin, horizon, adapter):
        quantiles = self.backbone.quantiles(line.history(observation, self.context), torch.tensor(adapter)[None])
        return quantiles[:, :horizon].sort(-1).values

    def restored(self, line, observation, origin, moves):
        return moves.clamp(min=0).numpy()


class Rain(Task):
    name, time, value, step, place = "rain", "date", "mm", "D", "gauge"
    steps, sites, observation, naive, fallback = "days", "gauges", "reading", "last day", "no rain"
    names = series = ["region", "gauge"]
    horizon, held_back_days, stride, least_history = 10, 30, 7, 5

    def recipe(self, prior, backbone, context):
        return RainRecipe(backbone, context)

    def corpus(self, table, simulated, settings, backbone):
        raise NotImplementedError

    def dry_run_table(self):
        days = pd.date_range(end=LAST_DAY, periods=99)
        return pd.DataFrame({"region": "", "gauge": "a", "date": days, "mm": np.arange(99.0)})


TASK = Rain()
TASK.reader = RainReader(TASK)
"""


@pytest.fixture
def rain(tmp_path, monkeypatch):
    (folder := tmp_path / "tasks" / "rain").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "task.py").write_text(FOLDER)
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(folder.parent)])
    tasks.all_tasks.cache_clear()
    yield
    tasks.all_tasks.cache_clear()
    for name in ("rain.task", "rain"):
        del sys.modules[f"{tasks.__name__}.{name}"]


def test_it_is_read_trained_privately_forecast_scored_and_reported(rain, tmp_path, small_model, command):
    days, file, run = pd.date_range("2025-01-01", periods=200), tmp_path / "rain.csv", tmp_path / "run"
    generator = np.random.default_rng(0)
    gauges = [pd.DataFrame({"gauge": name, "date": days, "mm": generator.exponential(3, 200)}) for name in "abc"]
    pd.concat(gauges).to_csv(file, index=False)
    trained = command("train", file, "--out", run, "--model", small_model, "--rounds", 1, "--local-steps", 1)
    assert "Training 3 gauges" in trained and "Privacy spent" in trained
    assert "3 federated" in command("forecast", file, "--run", run, "--out", tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 30
    assert "of the last day's" in command("backtest", file, "--run", run)
    command("report", run, file, "--out", tmp_path / "report.html")
    assert "3 gauges trained" in (tmp_path / "report.html").read_text()
