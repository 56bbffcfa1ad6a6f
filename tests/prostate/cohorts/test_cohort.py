import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_tsor.errors import SlideError
from napari_tsor.prostate.cohorts.cohort import load_cohort


def load(folder, files, text):
    """`files` maps names to contents; a list gives each file a content of its own."""
    (folder / "slides").mkdir(exist_ok=True)
    for name in files:
        path = folder / "slides" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(files[name] if isinstance(files, dict) else name, encoding="utf-8")
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    return load_cohort(folder / "slides", folder / "labels.csv")


def names(cohort):
    return [one.name for one in cohort.slides]


def problems(cohort):
    return [(problem.slide, problem.kind) for problem in cohort.left_out]


def test_mosaics(real_data):
    folder = real_data / "prostate/mosaics"
    cohort = load_cohort(folder / "slides", folder / "labels.csv")
    assert Counter(one.split for one in cohort.slides) == {"train": 70, "test": 30}
    assert cohort.left_out == ()


def test_panda_with_five_of_its_slides(real_data):
    folder = real_data / "prostate"
    cohort = load_cohort(folder / "biopsies", folder / "labels/panda_train.csv")
    kinds = Counter(problem.kind for problem in cohort.left_out)
    assert kinds == {"missing slide": 10_610, "contradictory label": 1}
    own = load_cohort(folder / "biopsies", folder / "biopsies/labels.csv")
    assert set(cohort.slides) == set(own.slides)
    assert len(own.slides) == 5
    assert cohort.unlabelled == ()


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("ab", "x/AB.SVS"),
        ("AB", "ab.ome.tif"),
        ("x/ab", "x/ab.svs"),
        ("./x/ab.svs", "x/ab.svs"),
        (r"D:\scans\x\ab.svs", "x/ab.svs"),
        ("7", "007.svs"),
        ("12.0", "12.svs"),
        ("S1.2", "S1.2.ndpi"),
        ("Müller", "Mu\u0308ller.svs"),
        ("\uff21\uff11", "a1.svs"),
    ],
)
def test_ways_to_name_a_slide(tmp_path, cell, file):
    (one,) = load(tmp_path, [file, "other.svs"], f"slide,isup\n{cell},2").slides
    assert one.path.samefile(tmp_path / "slides" / file)


@pytest.mark.parametrize(
    ("cell", "file"),
    [("y/a.svs", "x/a.svs"), ("a", "a_mask.tiff"), ("1234/21", "21.svs"), ("S1.2", "S1.svs")],
)
def test_near_misses_are_missing(tmp_path, cell, file):
    assert problems(load(tmp_path, [file], f"slide,isup\n{cell},2")) == [(cell, "missing slide")]


def test_a_name_that_excel_changed(tmp_path):
    (problem,) = load(tmp_path, [], "slide,isup\n1.23E+11,2").left_out
    assert "format the column as Text" in problem.detail


def test_files_of_one_name(tmp_path):
    files = ["x/a.svs", "y/a.svs", "7.svs", "07.svs", "b.svs", "b.tif"]
    cohort = load(tmp_path, files, "slide,isup\na,1\nx/a,2\ny/a,3\n07,4\n007,5\nb.tif,0")
    assert [(one.name, one.isup) for one in cohort.slides] == [
        ("x/a.svs", 2),
        ("y/a.svs", 3),
        ("07", 4),
        ("b", 0),
    ]
    assert problems(cohort) == [("a", "ambiguous slide"), ("007", "missing slide")]


def test_a_slide_listed_twice(tmp_path):
    text = (
        "slide,gleason,patient\na,3+4,\nA.svs,3+4,1\nb,4+4,\nb,3+5,\nc,3+3,2\nc,3+3,3\n"
        "d,3+3,\nd,x,\ngone,3+3,\ngone,5+5,"
    )
    cohort = load(tmp_path, ["a.svs", "b.svs", "c.svs", "d.svs"], text)
    assert [(one.name, one.patient) for one in cohort.slides] == [("a", "1")]
    kinds = Counter(problem.kind for problem in cohort.left_out)
    assert kinds == {"contradictory label": 7, "unreadable label": 1}
    assert 'row 4: "b", Gleason 4+4; row 5: "b", Gleason 3+5' in cohort.left_out[0].detail


def test_one_content_under_two_names(tmp_path):
    files = {"a.svs": "1", "b.svs": "1", "c.svs": "2", "d.svs": "2", "e.svs": "", "f.svs": ""}
    cohort = load(tmp_path, files, "slide,isup\na,1\nb,1\nc,1\nd,2\ne,1\nf,1")
    assert names(cohort) == ["a"]
    assert [problem.kind for problem in cohort.left_out] == [
        "duplicate slide",
        *["contradictory label"] * 2,
        *["unreadable slide"] * 2,
    ]


def test_the_more_held_out_side_keeps_a_patient_or_a_content(tmp_path):
    files = {f"{name}.svs": name for name in "abcdeg"} | {"copy.svs": "c"}
    text = (
        "slide,isup,patient,split\na,1,01,train\nb,1,1.0,validation\n"
        "c,1,P2,train\nd,1,p2,train\ncopy,1,P3,test\ne,1,P4,train\ngone,1,P4,test\ng,1,,train"
    )
    cohort = load(tmp_path, files, text)
    assert names(cohort) == ["b", "copy", "g"]
    assert [slide for slide, kind in problems(cohort) if kind == "split overlap"] == list("acde")
    assert cohort.left_out[0].detail == (
        'Row 2: it is marked train, but the same patient is marked validation in row 3 ("b").'
    )


def test_a_patient_has_one_spelling(tmp_path):
    text = "slide,isup,patient\na,1,P1\nb,1,p1.\nc,1,unknown"
    cohort = load(tmp_path, ["a.svs", "b.svs", "c.svs"], text)
    assert [one.patient for one in cohort.slides] == ["P1", "P1", None]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("uvwxyz"),
            st.sampled_from(["", "P", "Q", "R"]),
            st.sampled_from(["train", "validation", "test", "tset"]),
        ),
        min_size=1,
        max_size=8,
    )
)
def test_nothing_held_out_is_trained_on_and_no_row_vanishes(tmp_path_factory, rows):
    files = {f"s{n}.svs": content for n, (content, _, _) in enumerate(rows)}
    lines = [f"s{n},1,{patient},{split}" for n, (_, patient, split) in enumerate(rows)]
    text = "\n".join(["slide,isup,patient,split", *lines])
    cohort = load(tmp_path_factory.mktemp("leak"), files, text)
    held_out = {key for *keys, split in rows if split in ("test", "validation") for key in keys}
    for one in cohort.slides:
        content, patient, split = rows[int(one.name[1:])]
        assert one.split == split
        assert split != "train" or not {content, patient} & (held_out - {""})
    assert len({one.fingerprint for one in cohort.slides}) == len(cohort.slides)
    assert len(cohort.slides) + len(cohort.left_out) == len(rows)


def test_summary(tmp_path):
    files = ["a.svs", "a_mask.tiff", "b.svs", "extra.svs"]
    text = "Slide,ISUP,Set\na,0,train\nb,5,test\nc,1,train\n\nGraded by A. B."
    assert load(tmp_path, files, text).summary().splitlines() == [
        'Columns used - slide: "Slide"; isup: "ISUP"; split: "Set"',
        "Slides in train: 1 (ISUP 0: 1, ISUP 1: 0, ISUP 2: 0, ISUP 3: 0, ISUP 4: 0, ISUP 5: 0)",
        "Slides in test: 1 (ISUP 0: 0, ISUP 1: 0, ISUP 2: 0, ISUP 3: 0, ISUP 4: 0, ISUP 5: 1)",
        "Rows left out: 1 (missing slide: 1)",
        "Slides with no patient id, each taken as one patient: 2",
        "Rows read as notes: 6",
        'Slide files with no label: 1 ("extra.svs")',
    ]


def test_no_folder(tmp_path):
    with pytest.raises(SlideError, match="not a folder"):
        load_cohort(tmp_path / "absent", tmp_path / "labels.csv")


def test_time_grows_in_step_with_the_rows(tmp_path):
    def seconds(count):
        # Half the rows repeat one slide, and all share a patient: the worst case for grouping.
        rows = (f"s{n * (n % 2)},{n % 6},P,{'test' if n % 3 else 'train'}\n" for n in range(count))
        start = time.process_time()
        cohort = load(tmp_path, ["s0.svs"], "slide,isup,patient,split\n" + "".join(rows))
        assert len(cohort.left_out) == count
        return time.process_time() - start

    seconds(10)  # the first call loads libraries
    assert seconds(8_000) < 30 * seconds(800)
