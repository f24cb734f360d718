import pytest

from fedchronos_common.errors import FedChronosError

HEAD = "State,Market,Commodity,Variety,Grade,Date,Modal Price,Unit\n"


def row(day=1, price=100, state="Goa", market="Alpha", commodity="Onion", variety="Red", grade="FAQ", unit="Quintal"):
    return f"{state},{market},{commodity},{variety},{grade},2024-01-{day:02},{price},{unit}\n"


def series(prices, **names):
    return "".join(row(day, price, **names) for day, price in enumerate(prices, 1))


def names(reading):
    return reading.prices[["state", "market", "commodity"]].drop_duplicates().values.tolist()


def test_within_a_file_every_row_counts(days):
    assert days(HEAD + row(1, 100) + row(1, 100) + row(1, 400))[0][2] == 200


def test_a_repeated_row_counts_once_and_a_correction_replaces(read):
    earlier = HEAD + row(1, 100) + row(1, 300, variety="White") + row(2, 100) + row(2, 500, grade="Large") + row(3, 7)
    reading = read(earlier, HEAD + row(1, 100, variety="RED") + row(2, 200) + row(3, "NR"))
    assert reading.prices.price.tolist() == [200, 350, 7]
    assert reading.report.merged.counts["rows that a later file repeats, counted once"] == 1
    assert reading.report.merged.counts["rows replaced by a later file's price"] == 1


def test_a_file_without_varieties_speaks_for_the_whole_day(days):
    detailed, plain = HEAD + row(1, 100) + row(1, 300, variety="White"), HEAD + row(1, 900, variety="", grade="")
    assert (days(detailed, plain)[0][2], days(plain, detailed)[0][2]) == (900, 200)


def test_tabs_that_may_be_different_commodities_do_not_replace_each_other(read):
    tabs = {tab: [["Date", "Price"], ["2024-01-13", price]] for tab, price in (("Onion", 1), ("Potato", 2))}
    with pytest.raises(FedChronosError, match="give each a column"):
        read(tabs, market="Alpha", commodity="Onion")


def test_spellings_are_one_series_under_the_commonest(read):
    rows = row(1, state="Odisha", market="ALPHA  (F&V)", commodity="onion")
    rows += "".join(row(day, state="Orissa", market="Alpha(F&V) APMC") for day in (2, 3))
    assert names(read(HEAD + rows)) == [["Orissa", "Alpha(F&V) APMC", "Onion"]]


def test_names_that_differ_in_a_vowel_sign_stay_apart(read):
    assert len(names(read(HEAD + row(market="कोटा") + row(market="कोट") + row(market="NA")))) == 3


def test_a_file_without_states_joins_the_one_market_of_its_name(read):
    stateless = HEAD + row(2, state="", market="alpha") + row(2, state="", market="Beta")
    assert names(read(stateless, HEAD + row(1))) == [["", "Beta", "Onion"], ["Goa", "Alpha", "Onion"]]


def test_among_namesakes_it_needs_the_state_or_a_district(read):
    stated = HEAD.replace("Grade", "District") + row(1, grade="North") + row(1, 200, state="Bihar", grade="Patna")
    with pytest.raises(FedChronosError, match=r"Bihar and in Goa.*--state"):
        read(stated, HEAD + row(2, state=""))
    by_option = read(stated, HEAD + row(2, state=""), state="Goa")
    by_district = read(stated, HEAD.replace("Grade", "District") + row(2, state="", grade="north"))
    assert by_option.prices.state.tolist() == by_district.prices.state.tolist() == ["Bihar", "Goa", "Goa"]


def test_namesakes_whose_prices_are_copies_are_one_market(read):
    prices = range(100, 120)
    reading = read(HEAD + series(prices, state="Bihar") + series([*prices[:-1], 500, 130]))
    assert names(reading) == [["Bihar", "Alpha", "Onion"]]
    assert reading.prices.price.tolist() == [*prices, 130]


@pytest.mark.parametrize(("one", "other"), [(range(100, 120), [100, 101, 102, *range(17)]), ([2125] * 20, [2125] * 15)])
def test_namesakes_that_agree_by_chance_or_on_a_support_price_stay_two(one, other, read):
    assert len(names(read(HEAD + series(one, state="Bihar") + series(other)))) == 2


def test_a_series_is_converted_to_the_unit_of_its_first_day(read):
    prices = read(HEAD + row(2, 2000) + row(3, 2100), HEAD + row(1, 19, unit="Rs./Kg")).prices
    assert prices.price.tolist() == [19, 20, 21] and set(prices.unit) == {"Rs/kg"}


def test_a_unit_that_cannot_be_converted_makes_its_own_series(read):
    prices = read(HEAD + row(1) + row(2, unit="Doz")).prices
    assert prices[["commodity", "unit"]].values.tolist() == [["Onion", "Rs/quintal"], ["Onion (Rs/dozen)", "Rs/dozen"]]


@pytest.mark.parametrize("heading", ["Modal Price", "Price"])
def test_prices_with_no_unit_take_the_one_that_fits_their_series(read, heading):
    history = f"Date,Market,Commodity,{heading}\n2024-01-01,Alpha,Onion,3200\n2024-01-02,Alpha,Onion,3300\n"
    in_kilograms = "Date,Market,Commodity,Price (Rs/kg)\n2024-01-03,Alpha,Onion,34\n"
    reading = read(history, in_kilograms)
    assert reading.prices[["price", "unit"]].values.tolist() == [[price, "Rs/quintal"] for price in (3200, 3300, 3400)]
    assert "Read 2 rows with no unit as Rs/quintal" in reading.report.notices()[0]
    with pytest.raises(FedChronosError, match="--unit Rs/kg cannot be right there: they are in Rs/quintal"):
        read(history, in_kilograms, unit="Rs/kg")


def test_a_presumed_unit_yields_to_its_series_and_one_that_nothing_fits_is_asked_for(read):
    stated = HEAD + row(1, 20, unit="kg")
    assert read(stated, HEAD + row(2, 21, unit="")).prices.price.tolist() == [20, 21]
    with pytest.raises(FedChronosError, match="with --unit, or"):
        read(stated, HEAD + row(2, 210, unit=""))
    assert read(stated, HEAD + row(2, 210, unit=""), unit="Rs/10 kg").prices.price.tolist() == [20, 21]


def test_a_typo_is_reported_and_kept_but_a_jump_in_level_is_no_typo(read):
    prices = [100, 110, 1050, 100, 105, 100, 100, 500, 510, 520, 500, 505]
    reading = read(HEAD + series(prices) + series([9000] * 4, market="Beta"))
    assert reading.prices.price.tolist()[:12] == prices
    [typos] = [examples for reason, examples in reading.report.doubts.examples.items() if "mistyped" in reason]
    assert typos == ["Onion at Alpha, Goa, 2024-01-03: 1050 among prices near 102.5"]


def test_short_and_stale_series_are_named(read):
    report = str(read(HEAD + row(1) + row(31, market="Beta")).report)
    assert "Beta, Goa: 1 reported" in report
    assert "Alpha, Goa: last on 2024-01-01" in report and "Beta, Goa: last on" not in report


def test_namesakes_in_two_districts_are_parted_but_a_renamed_district_is_not(days):
    head = HEAD.replace("Grade", "District")
    first = head + row(1, 100, state="", grade="North")
    assert [market for market, *_ in days(first + row(2, 200, state="", grade="South"))] == ["Alpha", "Alpha"]
    assert days(first + row(1, 200, state="", grade="South")) == [
        ("Alpha (North)", "2024-01-01", 100),
        ("Alpha (South)", "2024-01-01", 200),
    ]
