"""Label tables and case tables find the same files, and never another patient's."""

import pytest

from napari_tsor.errors import TableError
from napari_tsor.prostate.cohorts.case_table import read_cases
from napari_tsor.prostate.cohorts.cohort import load_cohort
from napari_tsor.prostate.cohorts.folder_owners import WantedSlide
from napari_tsor.prostate.cohorts.slide_folder import SlideFolder


def write(folder, files, rows):
    for name in [*files, "other.svs"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    lines = ["slide,patient,isup", *(f"{row},1" for row in [*rows, "other.svs,Z"])]
    (folder / "t.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "t.csv"


def as_labels(table):
    return [(case.patient, case.path) for case in load_cohort(table.parent, table).slides]


def as_cases(table):
    return [(one.patient, one.path) for one in read_cases(table).slides if not one.problem]


@pytest.mark.parametrize("read", [as_labels, as_cases])
@pytest.mark.parametrize(
    ("files", "rows", "used"),
    [
        (["A1.svs"], ["S-0099/A1.svs,P9"], []),
        (["A1.svs"], [r"D:\scans\S-0099\A1.svs,P9"], []),
        (["A1.svs", "A2.svs"], ["S-0099/A1.svs,P9", "S-0099/A2.svs,P9"], []),
        (["A1.svs"], ["S-0099/A1.svs,P9", "A1.svs,P1"], ["P1 A1.svs"]),
        (["HE/A1.svs"], ["/lab/S-0099/HE/A1.svs,S-0099"], []),
        (["S-0012/A1.svs"], ["S-0099/A1.svs,S-0099"], []),
        (["S-0012/A1.svs"], ["A1,S-0099"], []),
        (["S-0012/A1.svs"], ["A1.svs,S-0099", "A1.svs,S-0012"], ["S-0012 S-0012/A1.svs"]),
        (["Smith/A1.svs"], ["A1,Jones", "B1,Smith"], []),
        (["S-0012 rescan/HE/A1.svs"], ["HE/A1,S-0099", "B1,S-0012"], []),
        (["012/A1.svs"], ["A1,99", "B1,12"], []),
        (["012/A1.svs"], ["12/A1.svs,P1"], []),
        (["7.svs"], ["007,P1"], []),
        (["007.svs"], ["7.svs,P1"], []),
        (["007.svs"], ["7,P1", "007,P2"], ["P2 007.svs"]),
        (["007.svs", "8.svs"], ["7,P1"], []),
        (["A1.ndpi"], ["A1.svs,P1"], []),
        (["007.svs", "012.svs"], ["7,P1", "12,P2"], ["P1 007.svs", "P2 012.svs"]),
        (["P1/A1.svs", "P2/A1.svs"], ["A1,P2", "A1,P1"], ["P2 P2/A1.svs", "P1 P1/A1.svs"]),
        (["S-0012/A1.svs"], ["S-0012/A1.svs,S-0099"], ["S-0099 S-0012/A1.svs"]),
        (["P1/A1.svs"], [r"D:\2023\P1\A1.svs,P1"], ["P1 P1/A1.svs"]),
        (["a.svs"], [r"D:\scans\a.svs,P1"], ["P1 a.svs"]),
        (["a.svs", "b.svs"], ["/q3/a.svs,P1", "/q3/b.svs,P2"], ["P1 a.svs", "P2 b.svs"]),
        (["S-12-A1.svs"], ["S-12/S-12-A1.svs,P1"], ["P1 S-12-A1.svs"]),
        (["A1.svs"], ["S-0099/scans/A1.svs,P9"], []),
        (["A1.svs"], ["S0099_slides/A1.svs,Smith"], []),
        (["A1.svs"], ["S-0099/A1/A1.svs,Smith"], []),
        (["40x/A1.svs"], ["/arch/S-0099/40x/A1.svs,Smith"], []),
        (["A1.svs", "q3/b.svs"], ["q3/A1.svs,P1", "q3/b.svs,P2"], ["P2 q3/b.svs"]),
        (["Jones/A1.svs", "Smith/A2.svs"], ["A1,Smith", "A2,Smith"], ["Smith Smith/A2.svs"]),
        (["Jones/A1.svs", "Jones/A2.svs"], ["A1,Smith", "A2,Jones"], ["Jones Jones/A2.svs"]),
        (["Lee/a.svs", "Lee/b.svs", "Ng/c.svs", "Wu/d.svs"], ["a,Ng", "b,Wu"], []),
        (["1012/A1.svs", "1099/A2.svs"], ["A1,1099", "A2,1099"], ["1099 1099/A2.svs"]),
        (["1012/A1.svs"], ["A1,1099"], []),
        (["S-12 Jones/A1.svs", "S-99 Smith/A2.svs"], ["A1,S-99"], []),
        (["S-12/A1.svs"], ["A1,S-123"], []),
        (["S-0012/A1.svs", "S-0012/B1.svs"], ["A1,S-0098", "B1,S-0099"], []),
        (
            ["2024-03/a.svs", "2024-03/b.svs", "2024-04/c.svs"],
            ["a,2024-1000", "b,2024-1001", "c,2024-1002"],
            ["2024-1000 2024-03/a.svs", "2024-1001 2024-03/b.svs", "2024-1002 2024-04/c.svs"],
        ),
        (
            ["2023/a.svs", "2023/b.svs"],
            ["a,1001", "b,1002"],
            ["1001 2023/a.svs", "1002 2023/b.svs"],
        ),
        (["B1/a.svs", "B1/b.svs"], ["a,B240", "b,B241"], ["B240 B1/a.svs", "B241 B1/b.svs"]),
        (["100012/A1.svs", "100012/B1.svs"], ["A1,100098", "B1,100099"], []),
        (["S24-987/A1.svs", "S24-987/B1.svs"], ["A1,S24-1001", "B1,S24-1002"], []),
        (
            ["100012/A1.svs", "202403/x.svs", "202403/y.svs"],
            ["A1,100099", "x,100001", "y,100002"],
            ["100001 202403/x.svs", "100002 202403/y.svs"],
        ),
        (["S-1/a.svs", "IHC/b.svs"], ["a,S-1", "b,S-1"], ["S-1 S-1/a.svs", "S-1 IHC/b.svs"]),
        (["batch 1/a.svs"], ["a,2", "b,1"], ["2 batch 1/a.svs"]),
        (
            [f"1/s{n}.svs" for n in range(5)],
            [f"s{n},{n}" for n in range(5)],
            [f"{n} 1/s{n}.svs" for n in range(5)],
        ),
    ],
)
def test_a_row_gets_its_own_file_or_none(tmp_path, read, files, rows, used):
    *found, _ = read(write(tmp_path, files, rows))
    assert [f"{who} {path.relative_to(tmp_path).as_posix()}" for who, path in found] == used


@pytest.mark.parametrize(
    ("root", "rows", "used"),
    [
        ("S-0012/HE", ["S-0099/HE/A1.svs,S-0099", "S-0012/HE/A2.svs,S-0012"], ["A2"]),
        ("S-0012/HE", ["A1,S-0099", "A2,S-0012"], ["A2"]),
        ("S-0012/HE", ["/old/S-0099/HE/A1.svs,", "/old/S-0099/HE/A2.svs,"], []),
        ("S-0012", ["/old/S-0099/A1.svs,", "/old/S-0099/A2.svs,"], []),
        ("S-0012", ["/old/S-0099/A1.svs,Smith", "/old/S-0099/A2.svs,Smith"], []),
        ("S-0012", ["/old/S-0012/A1.svs,S-0012"], ["A1"]),
        ("2024_03", ["A1,24_100", "A2,24_101"], ["A1", "A2"]),
        ("20240301", ["A1,44810001", "A2,44810002"], ["A1", "A2"]),
        ("2024", ["A1,4481001", "A2,4481001"], ["A1", "A2"]),
        ("smith/biopsies", ["A1,Smith", "A2,Jones"], ["A1", "A2"]),
        ("new", [f"/old/study/A{n}.svs," for n in range(60)], ["A1", "A2"]),
    ],
)
def test_the_chosen_folder_may_be_another_patients(tmp_path, root, rows, used):
    table = write(tmp_path, [f"{root}/A1.svs", f"{root}/A2.svs"], rows)
    assert [slide.name for slide in load_cohort(tmp_path / root, table).slides] == used


def test_one_file_is_not_given_to_two_patients(tmp_path):
    table = write(tmp_path, ["x/A1.svs"], ["x/A1.svs,P1", "a1,P2"])
    assert as_labels(table) == [("Z", tmp_path / "other.svs")]
    with pytest.raises(TableError, match="two cases or patients"):
        as_cases(table)


def test_a_missing_slide_of_each_patient_stays_in_its_case(tmp_path):
    first, second, _ = read_cases(write(tmp_path, ["P3/A1.svs"], ["A1,P1", "A1,P2"])).slides
    assert (first.case, second.case) == ("P1", "P2")
    assert 'folder of another case or patient ("P3/A1.svs")' in first.problem


def test_a_label_tables_case_column_tells_folders_apart_too(tmp_path):
    table = write(tmp_path, ["S-0012/A1.svs"], [])
    table.write_text("slide,patient,case,isup\nA1,Smith,S-0099,1")
    assert as_labels(table) == []


def test_another_rows_file_is_not_suggested_for_a_missing_one(tmp_path):
    (tmp_path / "A1.svs").write_text("a slide")
    missing, other = WantedSlide("S-0099/A1.svs", "S-2"), WantedSlide("A1.svs", "S-1")
    assert "similar" in SlideFolder(tmp_path, [missing]).find(missing).why_none
    assert "similar" not in SlideFolder(tmp_path, [missing, other]).find(missing).why_none
