from fair_ssl_pipeline.core.text_table import text_table


def test_columns_fit_their_widest_cell_and_text_is_not_formatted():
    rows = [["name", "n", "note"], ["{0:>9}", "12,345", ""], ["b", "7", "%s"]]
    assert text_table(rows, ["<8", ">3", "<"]) == [
        "  name           n  note",
        "  {0:>9}    12,345",
        "  b              7  %s",
    ]
