import os
import shutil

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import fedchronos
from fedchronos.cli.main import main
from fedchronos.web.board import money

NAME = "<script>document.title='run'</script>"


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = ["quic", "background-networking", "component-update", "sync", "gpu"]
    for flag in ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="module")
def pages(prices, small_prior, small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    prices = prices.replace({"market": {prices["market"].iloc[0]: NAME}})
    fedchronos.train(prices, folder / "run", prior=small_prior, local_steps=1)
    table = fedchronos.forecast(prices, folder / "run", html=folder / "board.html")
    fedchronos.report(folder / "run", folder / "report.html", prices)
    fedchronos.compare(
        prices, folder / "study", model=small_model, seeds=1, methods=["fedavg", "dp-5"], rounds=1, local_steps=1
    )
    return folder, table


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("page", ["board.html", "report.html", "study/report.html"])
def test_a_page_fits_the_screen_fetches_nothing_and_keeps_names_as_text(browser, pages, page, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get((pages[0] / page).as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert NAME in browser.find_element(By.TAG_NAME, "body").text
    assert not browser.find_elements(By.CSS_SELECTOR, "script, link, [src]")
    assert browser.find_element(By.CSS_SELECTOR, "svg polygon").size["width"] > 30


def test_the_board_shows_the_forecast_files_prices(browser, pages):
    folder, table = pages
    browser.get((folder / "board.html").as_uri())
    rows = table[(table["market"] == NAME) & (table["commodity"] == "Onion")].reset_index()
    card = browser.find_element(By.XPATH, "//h2[starts-with(., '<script>')]/following-sibling::div/section").text
    assert f"{money(rows['last_price'][0])} Rs per quintal\nLast price, on {rows['last_date'][0]:%d %b %Y}" in card
    for days in (7, 14, 30, 60):
        low, expected, high = (money(rows[level][days - 1]) for level in ("0.1", "0.5", "0.9"))
        assert f"In {days} days\n{rows['date'][days - 1]:%d %b} {expected} {low} to {high}" in card
    assert "guessing “no change”" in card


def test_a_board_of_one_old_price_warns_and_claims_no_record(tmp_path):
    prices = pd.DataFrame({"market": ["M"], "commodity": ["C"], "date": [pd.Timestamp("2025-01-15")], "price": [30.0]})
    fedchronos.forecast(prices, origins="2025-06-01", html=tmp_path / "board.html")
    page = (tmp_path / "board.html").read_text()
    assert "The last price is old" in page
    assert "too few past prices" in page


@pytest.mark.parametrize(("price", "text"), [(29.5, "29.50"), (950, "950"), (2350.4, "2,350"), (1234567, "12,34,567")])
def test_prices_are_grouped_the_indian_way(price, text):
    assert money(price) == text


def test_the_demo_says_that_it_is_simulated_and_ends_with_a_report(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert "SIMULATED" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "forecasts.csv")
    assert (table["market"].nunique(), table["state"].nunique(), len(table)) == (15, 9, 30 * 64)
    assert all("are simulated" in (tmp_path / page).read_text() for page in ("board.html", "report.html"))
