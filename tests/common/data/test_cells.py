from datetime import date

import pytest

from fedchronos_common.errors import FedChronosError

HEAD = "Market,Commodity,Date,Modal Price\n"
PORTAL = "State,District,Market,Commodity,Variety,Grade,Arrival_Date,Min_x0020_Price,Modal_x0020_Price\n"


def dated(*dates):
    return HEAD + "".join(f'Alpha,Onion,"{day}",100\n' for day in dates)


def priced(*prices, separator=","):
    rows = [
        f'Alpha,Onion,2024-01-{n:02},"@"\n'.replace(",", separator).replace("@", p) for n, p in enumerate(prices, 1)
    ]
    return HEAD.replace(",", separator) + "".join(rows)


@pytest.mark.parametrize(
    "written",
    [
        *("2024-03-25", "2024/3/25", "20240325", "25/03/2024", "3/25/24", "25.03.2024", "25-Mar-24", "25 MARCH 2024"),
        *("Mar 25, 2024", "Monday, 25th March 2024", "25Mar2024", "२५/०३/२०२४", "45376", "3/25/2024 12:00:00 AM"),
        *("2024-03-25T00:00:00.000Z", "2024-03-24T18:30:00Z", "2024-03-25 00:00:00+05:30"),
    ],
)
def test_ways_of_writing_a_date(written, days):
    assert days(dated(written))[0][1] == "2024-03-25"


def test_each_file_settles_its_own_order(days):
    found = days(dated("01/02/2024", "13/02/2024"), dated("03/04/2024", "03/14/2024"))
    assert [day for _, day, _ in found] == ["2024-02-01", "2024-02-13", "2024-03-04", "2024-03-14"]


def test_one_tab_settles_the_order_for_the_workbook(days):
    tabs = {tab: [HEAD.split(","), ["Alpha", "Onion", day, 1]] for tab, day in (("a", "1/2/24"), ("b", "3/14/24"))}
    assert days(tabs)[0][1] == "2024-01-02"


def test_an_unsettled_order_is_asked_for(days):
    with pytest.raises(FedChronosError, match=r"01/02/2024 .*row 2.*--dates"):
        days(dated("01/02/2024"))
    assert days(dated("01/02/2024"), dates="mdy")[0][1] == "2024-01-02"
    assert days(dated("02/02/2024"))[0][1] == "2024-02-02"


def test_only_data_gov_in_is_presumed_to_put_the_day_first(days):
    row = "Goa,North,Alpha,Onion,Red,FAQ,01/02/2024,1,100\n"
    assert days(PORTAL + row)[0][1] == "2024-02-01"
    with pytest.raises(FedChronosError, match="--dates"):
        days(PORTAL.replace("Arrival_Date", "Arrival Date") + row)


def test_the_dates_outrank_the_option_and_say_so(read):
    reading = read(dated("01/02/2024", "13/02/2024"), dates="mdy")
    assert set(reading.prices.date.dt.month) == {2} and "can only be dmy" in reading.report.warnings[0]


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (("13/01/2024", "01/14/2024"), "in one order"),
        (("13/01/2024", "31/02/2024"), "row 3: the date '31/02/2024'"),
        (("13/01/2024", "14/01/204"), "row 3: .*mistyped"),
        (("Jan 2024",), "not a date"),
    ],
)
def test_a_wrong_date_is_refused_with_its_row(dates, cause, read):
    with pytest.raises(FedChronosError, match=cause):
        read(dated(*dates))


def test_dates_that_excel_half_converted_are_refused(read):
    rows = [HEAD.split(","), ["Alpha", "Onion", date(2024, 12, 1), 1], ["Alpha", "Onion", "13/01/2024", 1]]
    with pytest.raises(FedChronosError, match="swapped"):
        read({"Sheet": rows})


@pytest.mark.parametrize(
    ("written", "separator", "prices"),
    [
        (("1,600.00", "1,23,456", "₹ 900", "Rs. 950/-", "१२००", "1 600"), ",", [1600, 123456, 900, 950, 1200, 1600]),
        (("1,600", "29.125"), ",", [1600, 29.125]),
        (("1.600,50", "1.700", "900"), ";", [1600.5, 1700, 900]),
        (("29,5", "30"), ";", [29.5, 30]),
    ],
)
def test_ways_of_writing_a_price(written, separator, prices, read):
    assert read(priced(*written, separator=separator)).prices.price.tolist() == prices


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (("900", "12OO"), "row 3"),
        (("900-950",), "not a number"),
        (("900", "1,60"), "row 3"),
        (("900", "1.600"), "point"),
    ],
)
def test_a_doubtful_price_is_refused(written, cause, read):
    with pytest.raises(FedChronosError, match=cause):
        read(priced(*written))


def test_unknown_prices_are_dropped_and_reported(read):
    reading = read(priced("900", "NR", "-", "", "#DIV/0!", "0", "-5"))
    assert reading.prices.price.tolist() == [900]
    assert reading.report.dropped.counts == {"rows with no price": 4, "rows with a zero or negative price": 2}
    assert "row 3: Alpha | Onion | 2024-01-02 | NR" in str(reading.report)


def test_blanks_of_the_date_wise_report_mean_as_above(days):
    report = (
        "Market,Arrival Date,Arrivals (Tonnes),Variety,Modal Price\n"
        "Alpha,13/01/2024,5,Red,100\n,,,Red,200\n,14/01/2024,5,Red,NR\n,,,White,300\nTotal,,10,,600\n"
        "Beta,13/01/2024,5,Red,400\n"
    )
    expected = [("Alpha", "2024-01-13", 150), ("Alpha", "2024-01-14", 300), ("Beta", "2024-01-13", 400)]
    assert days(report, commodity="Onion") == expected


def test_a_clerk_may_write_the_date_once_and_ditto_the_market(read):
    prices = read("Date,Market,Commodity,Price\n2024-01-13,Alpha,Onion,1\n,-do-,Potato,2\n").prices
    assert prices[["market", "commodity", "price"]].values.tolist() == [["Alpha", "Onion", 1], ["Alpha", "Potato", 2]]


@pytest.mark.parametrize("row", ["2024-01-14,,Onion,9", ",Alpha,Onion,9", ",,,9", "Average,,,9", ",,Total,9"])
def test_holes_and_totals_are_not_filled_in(row, read):
    reading = read(f"Date,Market,Commodity,Price\n2024-01-13,Alpha,Onion,1\n{row}\n")
    assert reading.prices.price.tolist() == [1] and sum(reading.report.dropped.counts.values()) == 1


def test_missing_columns_ask_for_their_option(days):
    sheet = "Date,Price\n2024-01-13,5\n"
    with pytest.raises(FedChronosError, match="--market"):
        days(sheet)
    with pytest.raises(FedChronosError, match="--commodity"):
        days(sheet, market="Alpha")
    assert days(sheet, market="Alpha", commodity="Onion") == [("Alpha", "2024-01-13", 5)]


def test_unknown_headings_can_be_mapped(days):
    sheet = "Din,Jagah,Item,Price,Bhav\n2024-01-13,Alpha,Onion,1,5\n"
    with pytest.raises(FedChronosError, match=r"Din, Jagah.*--columns date="):
        days(sheet)
    columns = {"date": "din", "market": "Jagah", "price": "Bhav"}
    assert days(sheet, columns=columns) == [("Alpha", "2024-01-13", 5)]
    with pytest.raises(FedChronosError, match="price=Bhaav: no file has"):
        days(sheet, columns=columns | {"price": "Bhaav"})


@pytest.mark.parametrize(
    ("title", "heading", "unit"),
    [
        ("", "Modal Price (Rs./Quintal)", "Rs/quintal"),
        ("", "Modal Price (₹/kg)", "Rs/kg"),
        ("", "price_per_kg", "Rs/kg"),
        ("", "Rate (per 20 kg)", "Rs/20 kg"),
        ("", "Price (USD/tonne)", "USD/tonne"),
        ("", "Modal Price (Rs)", "Rs/quintal"),
        ("Prices in Rs. per kg\n", "Modal Price", "Rs/kg"),
        ("", "Price", ""),
    ],
)
def test_the_stated_unit_is_kept(title, heading, unit, read):
    prices = read(title + priced("30").replace("Modal Price", heading)).prices
    assert prices[["price", "unit"]].values.tolist() == [[30, unit]]


def test_a_unit_column_may_not_contradict_the_heading(read):
    with pytest.raises(FedChronosError, match="contradicts"):
        read("Market,Commodity,Date,Price (Rs/kg),Unit\nAlpha,Onion,2024-01-13,5,Quintal\n")
