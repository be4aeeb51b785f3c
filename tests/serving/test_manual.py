from docs import exports


def test_the_table_of_exports_is_current():
    assert exports.PAGE.read_text("utf-8") == exports.page(), "run `make docs`"
