from scripts.operator_table import PAGE, page


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run python scripts/operator_table.py"
