import pytest

from cds_service.errors import BadInput
from cds_service.outputs import from_text, write_csv, write_whole
from cds_service.terminology.tables import headings, read_table


def test_a_csv_holds_no_formula_and_reads_back_the_same(tmp_path):
    cells = ["=1+1", "+1", "-1", "@a", "\t=1", "007", "'quoted", "a, b", "plain"]
    write_csv(tmp_path / "a.csv", ["cell, as text", "n"], [(cell, -1) for cell in cells])
    assert headings(tmp_path / "a.csv", ["n"]) == ["cell, as text", "n"]
    rows = [row for _, row in read_table(tmp_path / "a.csv", ["cell, as text", "n"])]
    assert not any(text[0] in "=+-@" for text, _ in rows)
    assert [(from_text(text), n) for text, n in rows] == [(cell, "-1") for cell in cells]


def test_no_file_is_replaced_unless_all_can_be(tmp_path):
    (tmp_path / "first").write_text("old")
    (tmp_path / "second").mkdir()
    with pytest.raises(BadInput, match="second"):
        write_whole({tmp_path / "first": b"new", tmp_path / "second": b"new"})
    assert (tmp_path / "first").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]
