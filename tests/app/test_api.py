import pandas as pd
import pytest

import fedchronos


def test_every_function_takes_the_readers_options(prices, quick, small_model, tmp_path):
    onions = prices[prices["commodity"] == "Onion"]
    sheet = pd.DataFrame({"Mandi": onions["market"], "Din": onions["date"], "Mol": onions["price"]})
    options = {"columns": {"date": "Din", "price": "Mol"}, "commodity": "Onion", "top": 3}
    assert fedchronos.prepare(sheet, **options)["market"].nunique() == 3
    assert len(fedchronos.train(sheet, tmp_path / "run", rounds=1, **quick, **options).sites) == 3
    assert len(fedchronos.forecast(sheet, tmp_path / "run", **options)) == 3 * 64
    assert len(fedchronos.backtest(sheet, tmp_path / "run", **options).by_series) == 3
    assert list(fedchronos.pretrain(sheet, tmp_path / "prior", model=small_model, steps=2, **options).seasons) == [
        "Onion"
    ]
    assert len(fedchronos.compare(sheet, tmp_path / "study", model=small_model, methods=["last-price"], **options)) == 1
    fedchronos.report(tmp_path / "run", tmp_path / "report.html", sheet, **options)
    assert "Onion" in (tmp_path / "report.html").read_text()


def test_a_misspelt_option_is_refused(prices):
    with pytest.raises(fedchronos.FedChronosError, match="no option 'horizn'"):
        fedchronos.forecast(prices, horizn=3)


def test_one_name_selects_as_a_list_of_it_does(prices):
    assert set(fedchronos.prepare(prices, commodities="onion")["commodity"]) == {"Onion"}
