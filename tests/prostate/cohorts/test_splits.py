from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_sicap, write_slide

from napari_tsor import TrainConfig, make_phantom, slide_info, write_phantom
from napari_tsor.progress import ignore
from napari_tsor.prostate.cohorts import splits
from napari_tsor.prostate.cohorts.cohort import LabelledSlide, load_cohort
from napari_tsor.prostate.cohorts.label_table import read_labels
from napari_tsor.prostate.cohorts.near_duplicates import near_duplicates
from napari_tsor.prostate.evaluation.attention_overlap import find_masks
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.tsor.stain import restain
from napari_tsor.slides.identity import fingerprint
from napari_tsor.slides.slide import Slide


def cohort(rows):
    """From (ISUP, patient) pairs."""
    names = np.random.default_rng(0).permutation(len(rows)).astype(str).tolist()
    slides = [
        LabelledSlide(n, Path(), n, isup, None, p, "train")
        for n, (isup, p) in zip(names, rows, strict=True)
    ]
    return splits.with_groups(slides, [])


def counts(slides, split):
    found = Counter(one.isup for one in slides if one.split == split)
    return tuple(found[isup] for isup in range(6))


def test_a_large_cohort_gets_table_1():
    slides, surplus = splits.draw_paper_split(cohort([(i % 6, None) for i in range(9000)]))
    assert {split: counts(slides, split) for split in splits.PAPER_COUNTS} == splits.PAPER_COUNTS
    assert (len(slides), len(surplus)) == (7980, 1020)


def test_panda_gets_table_1_as_far_as_it_has_the_slides(real_data):
    labels = read_labels(real_data / "prostate/labels/panda_train.csv").labels
    assert {label.centre for label in labels} == {"radboud", "karolinska"}
    slides, surplus = splits.draw_paper_split(
        cohort([(x.isup, None) for x in labels if not x.problem])
    )
    assert {problem.kind for problem in surplus} == {"not drawn"}
    assert counts(slides, "test") == (272, 271, 269, 249, 250, 245)
    assert counts(slides, "train") == (922, 922, 909, 842, 885, 882)


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abcdefghijkl")), min_size=20))
def test_a_patient_stays_on_one_side(rows):
    slides = cohort(rows)
    for drawn in (splits.draw_validation(slides), splits.draw_paper_split(slides)[0]):
        assert len(drawn) == len(slides)
        assert len({(one.patient, one.split) for one in drawn}) == len({p for _, p in rows})
        assert any(one.split == "train" for one in drawn)


def test_validation_is_stratified_whatever_the_order_of_the_rows():
    slides = cohort([(isup, None) for isup in range(6) for _ in range(20 * (isup + 1))])
    drawn = splits.draw_validation(slides)
    assert counts(drawn, "validation") == (3, 6, 9, 12, 15, 18)
    assert set(splits.draw_validation(slides[::-1])) == set(drawn)


def another_section(image, seed):
    """Turned, mirrored, stretched, bent a little and stained anew."""
    random = np.random.default_rng(seed)
    glass = image[0, 0].tolist()
    side = int(1.1 * np.hypot(*image.shape[:2]))
    matrix = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)[:, :2] * random.uniform(
        0.97, 1.03, 2
    )
    shift = side / 2 - matrix @ np.array(image.shape[1::-1]) / 2
    turned = cv2.warpAffine(image, np.c_[matrix, shift], (side, side), borderValue=glass)
    x, y = np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2)
    bent = cv2.remap(turned, x + 4 * np.sin(y / 300), y + 4 * np.sin(x / 300), 1, None, 1)
    return restain(cv2.flip(bent, 1), random)


def test_sections_of_one_core_never_straddle_a_split(tmp_path):
    phantoms = [make_phantom(seed % 6, seed, length_mm=3) for seed in range(12)]
    rows = ["slide,isup,split"]
    for number, phantom in enumerate(phantoms):
        write_phantom(phantom, tmp_path / f"{number}.tiff")
        rows.append(f"{number},{phantom.isup},train")
    for number in range(3):
        write_slide(
            tmp_path / f"again{number}.tiff", another_section(phantoms[number].image, number)
        )
        rows.append(f"again{number},{number},{'test' if number else 'train'}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    found = training_cohort(
        TrainConfig(slides=tmp_path, labels=tmp_path / "labels.csv", out="."), ignore
    )
    assert [(p.slide, p.kind) for p in found.left_out] == [(n, "split overlap") for n in "12"]
    groups = {one.name: one.group for one in found.slides}
    assert groups["0"] == groups["again0"]
    assert len(set(groups.values())) == len(groups) - 1


def test_real_biopsies_match_their_own_sections_alone(real_data, tmp_path):
    paths = sorted((real_data / "prostate/biopsies").glob("*[!k].tiff"))
    for seed, path in enumerate(list(paths)):
        with Slide(path) as slide:
            section = another_section(slide.overview(2400), seed)
        paths.append(write_slide(tmp_path / path.name, section))
    paths += sorted((real_data / "prostate/mosaics/slides").iterdir())
    slides = [LabelledSlide("", path, fingerprint(path), 0, None, None, "train") for path in paths]
    assert near_duplicates(slides, ignore) == [(index, index + 5) for index in range(5)]


@pytest.fixture
def sicap(tmp_path):
    return tmp_path, write_sicap(tmp_path)


def test_sicap_is_put_together_again(sicap):
    folder, image = sicap
    events = []
    found = load_cohort(folder, None, listener=events.append)
    (one,) = found.slides
    assert (one.name, one.isup, [p.slide for p in found.left_out]) == ("16B01", 4, ["16B02"])
    assert "cannot be read" in events[-1].text
    assert slide_info(one.path).mpp == pytest.approx(0.97)
    with Slide(one.path) as slide, Slide(find_masks(found.folder)["16b01"]) as mask:
        assert np.array_equal(slide.read(0, 0, 0, 1024, 768), image)
        assert np.array_equal(slide.read(0, 0, slide.height - 512, 512, 512), image[:512, :512])
        assert mask.read(0, 599, 300, 2, 1)[0, :, 0].tolist() == [1, 4]
    assert load_cohort(folder / "images", None).slides == found.slides
