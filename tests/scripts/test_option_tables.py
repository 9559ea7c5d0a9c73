from scripts.option_tables import PAGE, page


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run python scripts/option_tables.py"
