import csv
import datetime
import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_tsor import tables
from napari_tsor.errors import TableError
from napari_tsor.tables import read_table, write_csv


def read(path):
    table = read_table(path, lambda cells: {"id", "value"} <= set(cells), "Add a header.")
    return [(row.number, *row.cells) for row in table.rows]


def text_file(folder, text, encoding="utf-8"):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return folder / "t.csv"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(folder, book, name="t.xlsx"):
    book.save(folder / name)
    return folder / name


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_as_saved(tmp_path, separator, newline, encoding):
    lines = ["Biopsies, 2024; all", "", "id~value", " Müller ~007\u00a0", "~", 'b~"1,5"~', "c"]
    path = text_file(tmp_path, newline.join(lines).replace("~", separator), encoding)
    assert read(path) == [(4, "Müller", "007"), (6, "b", "1,5"), (7, "c", "")]


def test_windows_code_page(tmp_path):
    path = text_file(tmp_path, "id;value\nMüller;Prostatastanze für Befund\n", "cp1252")
    assert read(path) == [(2, "Müller", "Prostatastanze für Befund")]


def test_a_line_break_in_a_cell_is_one_row_and_a_repeated_header_is_none(tmp_path):
    path = text_file(tmp_path, 'id,value\na,"x\ny"\nid,value\n="007",\'08\n')
    assert read(path) == [(2, "a", "x\ny"), (4, "007", "08")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,value\n,\n", "no rows"),
        ("Title\nname;grade\na;1\n", 'row 2 holds "name", "grade". Add a header.'),
        ('id,value\na,1\nb,"2\nc,3\n', "row 3: a quotation mark"),
        ("PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, message):
    with pytest.raises(TableError, match=message):
        read(text_file(tmp_path, text))


def test_no_file(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(TableError, match="cannot be opened"):
            read(path)


def test_size_limits(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as handle:
        handle.truncate(50_000_001)
    with pytest.raises(TableError, match="up to 50 MB"):
        read(tmp_path / "big.csv")
    monkeypatch.setattr(tables, "MAX_UNPACKED_MEGABYTES", 0)
    with pytest.raises(TableError, match="too large"):
        read(saved(tmp_path, workbook(a=[["id", "value"], [1, 2]])))


@pytest.mark.parametrize("name", ["t.xlsx", "renamed.csv"])
def test_workbook_with_a_cover_sheet(tmp_path, name):
    rows = [[], ["id", "value"], [12.0, "007"], [], [1.5, datetime.date(2024, 3, 4)]]
    path = saved(tmp_path, workbook(Cover=[["Read me"]], Data=rows, Empty=[]), name)
    assert read(path) == [(3, "12", "007"), (5, "1.5", "2024-03-04")]


def test_merged_cells_count_for_each_row(tmp_path):
    book = workbook(a=[["id", "value"], ["P1", 1], [None, 2], [None, 3]])
    book["a"].merge_cells("A2:A3")
    assert read(saved(tmp_path, book)) == [(2, "P1", "1"), (3, "P1", "2"), (4, "", "3")]


def test_two_sheets_are_refused_unless_one_is_hidden(tmp_path):
    book = workbook(Old=[["id", "value"], ["a", 1]], New=[["id", "value"], ["a", 2]])
    with pytest.raises(TableError, match='"Old", "New"'):
        read(saved(tmp_path, book))
    book["Old"].sheet_state = "hidden"
    assert read(saved(tmp_path, book)) == [(2, "a", "2")]


def test_ods(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{cell.format(a)}{cell.format(b)}</table:table-row>"
        for a, b in [("id", "value"), ("a", "3+4")]
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert read(tmp_path / "t.ods") == [(2, "a", "3+4")]


def test_real_feature_tables(real_data):
    export = real_data / "crc/exports/FIHC4__0929309_HP_IM3_2_comma_cell_seg_data.txt"
    table = read_table(export, lambda cells: "Phenotype" in cells, "")
    assert table.rows[0].cells[table.header.cells.index("Cell X Position")] == "268"
    tcga = read_table(real_data / "crc/tcga_tissue_classes.xlsx", lambda cells: "TUM" in cells, "")
    assert len(tcga.rows) == 500


def test_written_numbers_stay_numbers_and_text_stays_text(tmp_path):
    values = [-1.5, np.float32(0.25), "-0.5", None, float("nan"), "3+4", "=1+1", "@a", "-a", "\t+x"]
    write_csv(tmp_path / "o.csv", ["value", "absent"], ({"value": value} for value in values))
    with (tmp_path / "o.csv").open(encoding="utf-8", newline="") as handle:
        written = [row["value"] for row in csv.DictReader(handle)]
    assert written == ["-1.5", "0.25", "-0.5", "", "", "3+4", "'=1+1", "'@a", "'-a", "'\t+x"]


def test_accents_get_the_mark_that_excel_needs(tmp_path):
    write_csv(tmp_path / "o.csv", ["id"], [{"id": "é"}])
    assert (tmp_path / "o.csv").read_bytes() == b"\xef\xbb\xbfid\r\n\xc3\xa9\r\n"


def test_a_failed_write_keeps_what_was_there(tmp_path):
    (tmp_path / "o.csv").mkdir()
    with pytest.raises(TableError, match="cannot be written"):
        write_csv(tmp_path / "o.csv", ["id"], [])
    assert [path.name for path in tmp_path.iterdir()] == ["o.csv"]


@given(st.lists(st.text('ab0é=+-@,;"| ', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_what_is_written_reads_back(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("round") / "o.csv"
    write_csv(path, ["id", "value"], [{"id": "é", "value": value} for value in values])
    assert [row[2] for row in read(path)] == values


def test_import_is_light():
    heavy = "{'pandas', 'numpy', 'python_calamine', 'chardetng_py'}"
    code = f"import sys, napari_tsor.tables; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "text",
    [
        "Cohort, 2024\n\nid;a;b\nx;1,5;2,5\ny;3,5;4,5\n",
        "Exported by,me\nClinical,Image,\nid,a,b\nx,1,2\ny,3,4\nz,5,6\n",
        "id,a,b\nx,p:1;q:2;r:3;s:4,1\ny,p:1;q:2;r:3;s:4,2\n",
    ],
)
def test_a_header_of_any_names_is_found(tmp_path, text):
    assert read_table(text_file(tmp_path, text)).header.cells == ("id", "a", "b")


def test_a_gzipped_table_is_limited_by_its_unpacked_size_and_must_be_whole(tmp_path, monkeypatch):
    packed = gzip.compress(b"id,value\n" + b"a,1\n" * 300_000)
    (tmp_path / "cut.gz").write_bytes(packed[:200])
    with pytest.raises(TableError, match="cut short"):
        read(tmp_path / "cut.gz")
    (tmp_path / "large.gz").write_bytes(packed)
    monkeypatch.setattr(tables, "MAX_MEGABYTES", 1)
    with pytest.raises(TableError, match="too large"):
        read(tmp_path / "large.gz")


@pytest.mark.parametrize("is_header", [None, lambda cells: "value" in map(str.lower, cells)])
def test_rows_that_describe_the_columns_are_not_the_header(tmp_path, is_header):
    above = "#Patient\tValue\n#Who it is, by code\tHow much, in all\n#STRING\tNUMBER\n#1\t1\n"
    table = read_table(text_file(tmp_path, above + "ID\tVALUE\nP1\t1,5\nP2\t2,5\n"), is_header)
    assert (table.header.number, table.header.cells) == (5, ("ID", "VALUE"))
    assert [row.cells for row in table.rows] == [("P1", "1,5"), ("P2", "2,5")]


@pytest.mark.parametrize("text", ["#id,site\nP1,left\nP2,right", "#id,site\n#1,left\n#2,right"])
def test_a_header_may_begin_with_a_hash(tmp_path, text):
    table = read_table(text_file(tmp_path, text))
    assert (table.header.cells, len(table.rows)) == (("#id", "site"), 2)


@pytest.mark.parametrize(
    ("encoding", "values"),
    [
        ("utf-8", ["PSA ≥10", "Left base"]),
        ("utf-16", ["Müller", "Иванов"]),
        ("cp1252", ["Muñoz", "Lefèvre"]),
        ("cp1252", ["Centroid X µm", "Centroid Y µm", "Area µm^2", "Length µm"]),
        ("cp874", ["สมชาย ใจดี ประเทศไทย"]),
        ("cp1251", ["Иванов Иван", "Петров Пётр"]),
        ("cp932", ["山田太郎", "鈴木一郎", "佐藤たけし"]),
        ("gbk", ["李建国", "王强", "张伟"]),
    ],
)
def test_names_keep_their_letters(tmp_path, encoding, values):
    text = "id,value\n" + "".join(f"A{n}.tiff,{value}\n" for n, value in enumerate(values))
    assert [value for *_, value in read(text_file(tmp_path, text, encoding))] == values


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", "≥|µ|é|²|ñ|°|–|王|Ли"),
        ("cp1252", "Muñoz|Hélène|Größe|Area µm²|5 µm|±3|Zoë|João|Søren|à droite|O’Brien|37°C"),
        ("cp1251", "Иванов|Петров|Ким|Пётр|Сидорова Анна|слева"),
    ],
)
def test_a_lone_word_keeps_its_letters(tmp_path, encoding, words):
    rows = "".join(f"P{n},{n * 1.37:.2f}\r\n" for n in range(80))
    for word in words.split("|"):
        in_header = read_table(text_file(tmp_path, f"id,x {word}\r\n{rows}", encoding))
        assert in_header.header.cells[1] == f"x {word}"
        assert read(text_file(tmp_path, f"id,value\r\n{word},1\r\n{rows}", encoding))[0][1] == word


def test_a_file_that_is_not_text_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(TableError, match="CSV UTF-8"):
        read(tmp_path / "t.csv")


def test_a_large_utf16_table_is_read_in_chunks(tmp_path):
    path = text_file(tmp_path, "id\tvalue\n" + f"{'上' * 300}\t1\n" * 1000, "utf-16")
    top, is_whole = tables.read_top(path)
    ((chunk, _),) = tables.read_chunks(path, top)
    assert (is_whole, list(chunk[0])) == (False, ["上" * 300] * 1000)


def test_utf8_far_below_the_top_of_a_table(tmp_path):
    path = text_file(tmp_path, "id,value\n" + f"{'a' * 300},1\n" * 1000 + "b,≥10\n")
    assert read(path)[-1][-1] == "≥10"
    *_, (chunk, _) = tables.read_chunks(path, tables.read_top(path)[0])
    assert chunk.iloc[-1, 1] == "≥10"
