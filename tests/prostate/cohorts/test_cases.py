import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_tsor.errors import SlideError, TableError
from napari_tsor.prostate.cohorts.case_table import by_case, list_cases, without_table

pytestmark = pytest.mark.usefixtures("own_home")


@pytest.fixture
def table(tmp_path):
    folder = tmp_path / "lab [é] 1"
    for name in ("a1.svs", "a2.svs", "b1.svs", "x/same.svs", "y/same.svs", "a1_mask.tiff"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)

    def write(*lines):
        (folder / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
        return folder / "cases.csv"

    return write


def grouped(source):
    cases = by_case(list_cases(source).slides)
    return {case: [slide.name for slide in slides] for case, slides in cases.items()}


def test_a_folder_never_pools_slides(table):
    names = ["a1", "a2", "b1", "x/same.svs", "y/same.svs"]
    assert grouped(table().parent) == {name: [name] for name in names}


@given(st.sets(st.lists(st.sampled_from("ab"), min_size=1, max_size=4).map("/".join), max_size=9))
def test_every_slide_has_a_case_of_its_own(tmp_path_factory, names):
    root = tmp_path_factory.getbasetemp()
    paths = [root / f"{name}{suffix}" for name in names for suffix in (".svs", ".tif")]
    assert len(by_case(without_table(paths))) == len(paths)


def test_a_table_as_it_is_typed(table):
    source = table(
        "Biopsies of May;;",
        "Accession no.;File name;Biopsy site",
        "S24-1;A1.SVS;Left apex",
        "s24-1 ;a2;Left base",
        "S24-1;a2;Left mid",
        "S24-1;a3;Right base",
        "S24-2;same;",
        ";b1;",
        "n/a;y/same;",
        "",
        "Note: cut on Monday;;",
    )
    assert grouped(source) == {
        "S24-1": ["a1", "a2", "a3"],
        "S24-2": ["same"],
        "b1 (no case)": ["b1"],
        "same.svs (no case)": ["same.svs"],
    }
    found = list_cases(source)
    assert found.slides[1].site == "Left base / Left mid"
    assert found.slides[2].problem == 'Row 6: the folder has no slide file named "a3".'
    assert "several files fit" in found.slides[3].problem
    assert len(found.notices) == 3


def test_one_case_number_does_not_join_two_patients(table):
    source = table("slide,case,patient", "a1,1,P1", "a2,1,P1", "b1,1,P2")
    assert grouped(source) == {"1 (P1)": ["a1", "a2"], "1 (P2)": ["b1"]}
    assert "several patients" in list_cases(source).notices[0]
    assert grouped(table("slide,case", "a1,07", "a2,7")) == {"07": ["a1"], "7": ["a2"]}
    assert grouped(table("slide,case", "a1,7", "a2,7.0", "b1,\uff17")) == {"7": ["a1", "a2", "b1"]}


def test_whole_paths_are_found_anywhere(table, tmp_path):
    source = tmp_path / "desk/list.csv"
    source.parent.mkdir()
    source.write_text(f"path,patient\n{table().parent / 'b1.svs'},P1", encoding="utf-8")
    assert grouped(source) == {"P1": ["b1"]}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("slide,site", "a1,left"), '"slide" and a "case" column'),
        (("slide,case", "a1,1", "a1.svs,2"), "row 3: .* two cases"),
        (("slide,case,accession", "a1,1,2"), "two columns for the case"),
        (("slide,site,case", "a1,left,1", "a2,left, apex,1"), "row 3 has more cells"),
        (("slide,case", "zz,1"), "None of the slides"),
    ],
)
def test_an_ambiguous_table_is_refused(table, lines, cause):
    with pytest.raises(TableError, match=cause):
        list_cases(table(*lines))


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(SlideError, match="no slide files"):
        list_cases(tmp_path)
