from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from napari_tsor.errors import TableError
from napari_tsor.prostate.cohorts.label_table import read_labels
from napari_tsor.prostate.config import LabelColumns
from napari_tsor.prostate.gleason import Gleason


def read(folder, text, **columns):
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    return read_labels(folder / "labels.csv", LabelColumns(**columns))


def grades(table):
    return [(label.slide, label.isup) for label in table.labels]


def test_panda(real_data):
    labels = read_labels(real_data / "prostate/labels/panda_train.csv").labels
    counts = {0: 2892, 1: 2666, 2: 1342, 3: 1242, 4: 1249, 5: 1224, None: 1}
    assert Counter(label.isup for label in labels) == counts
    (problem,) = [label.problem for label in labels if label.problem]
    assert problem.slide == "b0a92a74cb53899311acc30b7405e101"
    assert problem.kind == "contradictory label"
    assert problem.detail.startswith('Row 7275: "4+3"')


def test_sicap(real_data):
    labels = read_labels(real_data / "prostate/labels/sicapv2_wsi_labels.xlsx").labels
    assert Counter(label.isup for label in labels) == {0: 36, 1: 14, 2: 22, 3: 23, 4: 18, 5: 42}
    assert len({label.patient for label in labels}) == 95
    assert (labels[0].slide, labels[0].gleason) == ("16B0001851", Gleason(4, 5))


def test_template():
    labels = read_labels(ROOT / "resources/labels-template.csv").labels
    assert [label.isup for label in labels] == [0, 2, 4, 1, 3]
    assert [label.split for label in labels] == ["train"] * 3 + ["validation", "test"]


@given(
    separator=st.sampled_from(",;\t"),
    order=st.permutations(range(4)),
    case=st.sampled_from([str, str.upper, str.title]),
    above=st.sampled_from([[], ["Prostate slides, ISUP grades", ""], ["sep=;"]]),
    below=st.sampled_from([[], ["Graded by A. B."], ["", "Note: read twice, by A, B, C, and D"]]),
    gap=st.integers(0, 2),
)
def test_layout_does_not_change_the_result(
    tmp_path_factory, separator, order, case, above, below, gap
):
    rows = [
        ["Slide ID", "patient_no", "Gleason score", "split"],
        ["01", "7", "3+4", "train"],
        ["02", "8", "benign", "test"],
    ]
    header, first, second = (case(separator.join(row[i] for i in order)) for row in rows)
    text = "\n".join([*above, header, first, *[separator * 3] * gap, second, *below])
    labels = read(tmp_path_factory.mktemp("layout"), text).labels
    assert [(one.row, one.slide, one.patient, one.isup, one.split) for one in labels] == [
        (len(above) + 2, "01", "7", 2, "train"),
        (len(above) + gap + 3, "02", "8", 0, "test"),
    ]


@pytest.mark.parametrize(
    ("header", "row", "isup", "gleason"),
    [
        ("File name,ISUP grade (0-5)", "a,GG4", 4, None),
        ("ID,Gleason grade group", "a,3", 3, None),
        ("ID,slide,ISUP", "1,a,2", 2, None),
        ("slide,gleason,isup", "a,7,3", 3, Gleason(4, 3)),
        ("slide,gleason,isup", "a,N/A,0", 0, None),
        ("slide,gleason", "a,9", 5, None),
        ("slide,isup", "a,2.00E+00", 2, None),
        ("slide,primary,secondary", "a,\uff14,3", 3, Gleason(4, 3)),
        ("slide,Gleason sum,Gleason score", "a,7,3+4", 2, Gleason(3, 4)),
        ("slide,Gleason (primary),Gleason (secondary),Gleason sum", "a,4.0,3,7", 3, Gleason(4, 3)),
        ("slide,Primary pattern,Secondary pattern", "a,benign,", 0, Gleason(0, 0)),
        ("slide,ISUP,ISUP comment,Gleason 4 %", "a,2,seen twice,10", 2, None),
    ],
)
def test_columns_are_found(tmp_path, header, row, isup, gleason):
    (label,) = read(tmp_path, f"{header}\n{row}").labels
    assert (label.slide, label.isup, label.gleason, label.split) == ("a", isup, gleason, "train")


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        ("slide,gleason", "a,7", '"7" under "gleason" could be 3+4 or 4+3'),
        ("slide,gleason", "a,4-Mar", '"4-Mar" under "gleason" is a date'),
        ("slide,gleason", "a,3,4", "more cells than the header"),
        ("slide,isup", "a,", "no grade"),
        ("slide,isup", ",2", "names no slide"),
        ("slide,isup,gleason", "a,0,3+3", "disagree"),
        ("slide,isup,gleason", "a,2,3+", '"3+" under "gleason"'),
        ("slide,primary,secondary", "a,4,", "only one pattern"),
        ("slide,primary,secondary,gleason", "a,4,4,7", "disagree"),
        ("slide,isup,split", "a,2,tset", '"tset" under "split"'),
        ("slide,isup,split", "a,2,", "no split"),
        ("slide,isup,is_test", "a,2,1", '"1" under "is_test"'),
    ],
)
def test_a_bad_row_has_a_problem_and_no_grade(tmp_path, header, row, words):
    (label,) = read(tmp_path, f"{header}\n{row}").labels
    assert label.isup is None
    assert label.problem.detail.startswith("Row 2: ")
    assert words in label.problem.detail


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slide,ISUP,ISUP revised\na,1,\nb,2,3", 'row 3: "2".*"3".*--isup-column'),
        ("slide,Gleason (A),Gleason (B)\na,3+4,4+3", "--gleason-column"),
        ("slide,file,isup\na,b.svs,1", "--slide-column"),
        ("slide,patient,subject,isup\na,1,2,1", "--patient-column"),
        ("slide,isup,split,use\na,1,train,test", "--split-column"),
        ("slide,isup,isup\na,1,2", "Delete one column"),
        ("slide,grade\na,3", '"slide", "grade".*--isup-column'),
        ("slide,Gleason_primary\na,3", "no header"),
        ("slide,isup\n1,2\nisup,slide\n3,4", "row 3.*second header"),
        ("slide,isup\na,1\nTest set\nb,2", 'row 3: "Test set"'),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(TableError, match=message):
        read(tmp_path, text)


def test_named_columns_settle_it(tmp_path):
    text = "Schnitt,ISUP A,ISUP B\na,1,2"
    assert grades(read(tmp_path, text, slide="schnitt", isup="ISUP B")) == [("a", 2)]
    with pytest.raises(TableError, match='no column "Gruppe"'):
        read(tmp_path, text, slide="Schnitt", split="Gruppe")


def test_the_fuller_of_two_agreeing_slide_columns_is_used(tmp_path):
    assert grades(read(tmp_path, "slide,path,isup\na,x/A.svs,1")) == [("x/A.svs", 1)]


def test_a_split_is_found_under_any_header(tmp_path):
    text = "slide,isup,Gruppe\na,1,Training\nb,1,val\nc,1,Hold-out\nd,1,later"
    labels = read(tmp_path, text).labels
    assert [label.split for label in labels] == ["train", "validation", "test", None]


def test_notes_are_passed_over_but_bad_last_rows_are_not(tmp_path):
    text = "slide,isup\n-,-\na,1\nTotal,1\nb,2\nCase 1 A,?!\nCase 1 B,x\n\nSource: the archive"
    table = read(tmp_path, text)
    assert grades(table) == [("a", 1), ("b", 2), ("Case 1 A", None), ("Case 1 B", None)]
    assert table.note_rows == (2, 4, 9)
