"""The pattern map and the measurements against the truth, and what they add to grading time.

    python benchmarks/pattern_map.py phantoms
    python benchmarks/pattern_map.py mosaics FOLDER --model MODEL
    python benchmarks/pattern_map.py mask SLIDE MASK --model MODEL
    python benchmarks/pattern_map.py time [SLIDE...] [--model MODEL]

FOLDER is as for mosaics.py. MASK has PANDA's Radboud labels in its red channel.
"""

import argparse
import csv
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import shapely
from common import describe_machine, generated_slides, print_row
from scipy import ndimage
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from napari_tsor import make_phantom, prepare_demo, write_phantom
from napari_tsor.prostate.cohorts.cohort import load_cohort
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.findings.statement import statement
from napari_tsor.prostate.inference.loaded_model import LoadedModel
from napari_tsor.prostate.tsor.stain import PLAIN, Restained
from napari_tsor.slides.slide import Slide


def print_verdicts(pairs):
    """`pairs` holds each slide's label and result."""
    graded = [(label, result) for label, result in pairs if result.isup is not None]
    agreed = [label == result.isup for label, result in graded if not result.is_contradicted]
    rest = [label == result.isup for label, result in graded if result.is_contradicted]
    ranges = [(label, *statement(result).plausible) for label, result in graded]
    print(
        f"{dict(Counter(result.status for _, result in pairs))}. Map and grade agree on "
        f"{len(agreed)}, of which {sum(agreed)} are right; they disagree on {len(rest)}, of which "
        f"{sum(rest)} had the right grade. The plausible range holds the label on "
        f"{sum(low <= label <= high for label, low, high in ranges)}, and spans "
        f"{np.mean([high - low + 1 for _, low, high in ranges]):.1f} grades on average."
    )


def true_cores(phantom):
    """Each core's truth, a point on it, and its share of pattern 4."""
    labels, _ = ndimage.label(phantom.pattern_map > 0)
    sizes = np.bincount(labels.ravel())[1:]
    masks = [labels == 1 + index for index in np.argsort(-sizes)[: len(phantom.cores)]]
    # The generator does not say which core lies where: they are matched in order of extent.
    places = [np.argwhere(mask)[::50, ::-1] * phantom.mpp for mask in masks]
    extents = [shapely.minimum_bounding_radius(shapely.multipoints(one)) for one in places]
    truths = sorted(phantom.cores, key=lambda core: core.length_mm)
    for truth, index in zip(truths, np.argsort(extents), strict=True):
        patterns = phantom.pattern_map[masks[index]]
        point = shapely.Point(places[index][len(places[index]) // 2])
        yield truth, point, np.sum(patterns == 4) / max(1, np.sum(patterns > 1))


def phantoms(grader, _):
    """A third each: one short core, two of them, and one of 8 to 16 mm."""
    errors, pairs, extra = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(30_000, 30_090):
            shape = [{}, {"cores": 2}, {"length_mm": 8 + seed % 9}][seed // 6 % 3]
            write_phantom(phantom := make_phantom(seed % 6, seed, **shape), Path(folder, "a.tiff"))
            result = grader.grade(Path(folder, "a.tiff"), JobConfig())
            pairs.append((phantom.isup, result))
            cores = result.findings.cores if result.findings else ()
            extra += bool(cores) and result.findings.totals.cores != len(phantom.cores)
            for truth, point, four in true_cores(phantom):
                core = min(cores, key=lambda core: core.shape.distance(point), default=None)
                errors.append(
                    (np.inf,) * 3
                    if core is None
                    else (
                        100 * (core.length_mm / truth.length_mm - 1),
                        core.tumour_mm - truth.tumour_mm,
                        100 * ((core.pattern_share(4) or 0) - four),
                    )
                )
    print(f"{len(errors)} synthetic cores; slides with a wrong count: {extra}. Target: 90% within.")
    print_row("measure", "limit", "within", "median error", "largest")
    limits = {"core length, %": 5, "tumour length, mm": 0.5, "pattern 4, points": 10}
    for (name, limit), error in zip(limits.items(), np.abs(errors).T, strict=True):
        within = f"{np.mean(error <= limit):.0%}"
        print_row(name, limit, within, f"{np.median(error):.2f}", f"{error.max():.2f}")
    print_verdicts(pairs)


def mosaics(grader, paths):
    """A patch's score is the mean probability of tumour over its cells of the map."""
    (folder,) = paths
    with (folder / "patch_truth.csv").open() as file:
        patches = list(csv.DictReader(file))
    cases = load_cohort(folder / "slides", folder / "labels.csv").slides
    for stain in ("as it is", "randomised"):
        rows, pairs = [], []
        for case in (case for case in cases if case.split == "test"):
            view = PLAIN if stain == "as it is" else Restained(case.fingerprint, 0)
            result = grader.grade(case.path, JobConfig(), view=view)
            pairs.append((case.isup, result))
            for patch in patches if result.findings else ():
                if patch["image_id"] == case.name:
                    found = result.findings.pattern_map
                    place = (int(patch["x"]) // 256, int(patch["y"]) // 256)
                    found = found.only((found.centres // (256 * 1.94) == place).all(axis=1))
                    score = np.average(found.p_tumour, weights=found.areas_mm2)
                    commonest = np.bincount(found.patterns, found.areas_mm2).argmax()
                    rows.append((int(patch["pattern"]), score, commonest))
        truth, scores, patterns = np.transpose(rows)
        print(
            f"Stain {stain}, {len(rows)} patches: cancer against benign, AUC "
            f"{roc_auc_score(truth > 0, scores):.3f} (target 0.95); balanced accuracy of the "
            f"patterns {balanced_accuracy_score(truth, patterns):.2f}."
        )
        print_verdicts(pairs)


def mask(grader, paths):
    result = grader.grade(paths[0], JobConfig())
    found = result.findings.pattern_map
    with Slide(paths[1]) as labels:
        level = labels.levels[1]
        red = labels.read(1, 0, 0, level.width, level.height)[..., 0]
    picture, mpp = found.render()
    rows, columns = np.nonzero(picture)
    step = mpp / result.pixel_size.x / level.downsample
    places = [
        np.minimum((at + 0.5) * step, side - 1).astype(int)
        for at, side in zip((rows, columns), red.shape, strict=True)
    ]
    truth, ours = red[tuple(places)], picture[rows, columns]
    print(f"{result.headline} [{result.status}]. {statement(result).extent}")
    print_row("class", "share of tissue in the mask", "in the map", "Dice")
    for name, values in {"tumour": (3, 4, 5), "pattern 3": (3,), "pattern 4": (4,)}.items():
        theirs, mine = np.isin(truth, values), np.isin(ours, values)
        dice = 2 * np.sum(theirs & mine) / max(1, theirs.sum() + mine.sum())
        print_row(name, f"{theirs.mean():.0%}", f"{mine.mean():.0%}", f"{dice:.2f}")


def seconds(grader, path, *, with_map):
    with ExitStack() as stack:
        if not with_map:
            module = "napari_tsor.prostate.inference.loaded_model"
            stack.enter_context(mock.patch(f"{module}.Mapper", return_value=_NoMapper()))
            stack.enter_context(mock.patch(f"{module}.corrected", lambda result, _: result))
        start = time.perf_counter()
        grader.grade(path, JobConfig())
        return time.perf_counter() - start


class _NoMapper:
    def __bool__(self):
        return False

    def pattern_map(self, _):
        return None


def timing(grader, paths):
    print(describe_machine(), "Target: at most 25% added.")
    print_row("slide", "cores", "grade alone", "with map and measurements", "added")
    with tempfile.TemporaryDirectory() as folder:
        for path in paths or generated_slides(folder):
            cores = grader.grade(path, JobConfig()).findings.cores
            rounds = range(9 if len(cores) < 5 else 3)  # in turns, so that drift hits both
            times = [[seconds(grader, path, with_map=on) for on in (False, True)] for _ in rounds]
            bare, full = map(statistics.median, zip(*times, strict=True))
            added = f"{full / bare - 1:.0%}"
            print_row(path.stem[:20], len(cores), f"{bare:.3f} s", f"{full:.3f} s", added)


if __name__ == "__main__":
    jobs = {"phantoms": phantoms, "mosaics": mosaics, "mask": mask, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    jobs[options.job](LoadedModel(options.model or prepare_demo().model, "cpu"), options.paths)
