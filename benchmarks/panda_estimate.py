"""An estimate of the time and disk that all of PANDA needs, from rates measured on a few slides.

    python benchmarks/panda_estimate.py --labels train.csv [--device cuda] SLIDE...

The labels give the splits. The slides, which should be PANDA's, stand for all of them.
"""

import itertools
import os
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import argument_parser, describe_machine, print_row

from napari_tsor import TrainConfig, list_caches
from napari_tsor.progress import ignore
from napari_tsor.prostate.cohorts import splits
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.cohorts.label_table import read_labels
from napari_tsor.prostate.cohorts.near_duplicates import near_duplicates
from napari_tsor.prostate.inference.runtime.devices import choose_device
from napari_tsor.prostate.presets import FROZEN
from napari_tsor.prostate.training import time_estimate
from napari_tsor.prostate.training.data.embed_cohort import embed_slides
from napari_tsor.prostate.training.heads.fitting import fit_readout
from napari_tsor.prostate.training.module_jobs import cut_slides, module_job
from napari_tsor.prostate.training.pretrained import pretrained_encoder
from napari_tsor.slides.identity import fingerprint

COPIES = 2  # of each slide, under other fingerprints, so that the threads are kept busy
HEAD_SLIDES = 600  # enough for the number of steps to follow the number of slides
ENCODED_AGAIN = 400  # slides, to set the pattern map's smallest focus
HEAD_FITS = 1 + 5 * 0.8  # on all slides, and on each of five folds


def cohort(labels, recipe):
    cases = [
        LabelledSlide(str(n), Path(), str(n), x.isup, None, None, "train")
        for n, x in enumerate(labels)
    ]
    cases = splits.with_groups(cases, [])
    if recipe.draws_test_split:
        return splits.draw_paper_split(cases)[0]
    return splits.draw_validation(cases) if recipe.modules else cases


def cached_bytes():
    return sum(cache.size() for cache in list_caches() if cache.name != "networks")


def measured(count, work, *arguments):
    """What it returns, and its seconds and bytes of cache for each of `count` slides."""
    before, start = cached_bytes(), time.perf_counter()
    made = work(*arguments, ignore)
    return made, (time.perf_counter() - start) / count, (cached_bytes() - before) / count


def parts(config, cases, sample):
    """Each part of a run, with its seconds and bytes."""
    weights, is_trained = pretrained_encoder(config, ignore), config.trains_encoder
    count, used = Counter(case.split for case in cases), sum(c.split != "test" for c in cases)
    _, seconds, size = measured(len(sample), near_duplicates, sample)
    yield "finding sections", seconds * len(cases), size * len(cases)

    embed_slides(sample[:1], config, weights, ignore)  # converts the network
    _, opening, _ = measured(1, embed_slides, [], config, weights)
    (examples, _), seconds, size = measured(
        len(sample) - 1, embed_slides, sample[1:], config, weights
    )
    passes = len({1, 3} & set(config.modules))
    seconds -= opening / (len(sample) - 1)
    yield "encoding", seconds * (used * passes + ENCODED_AGAIN), size * used * passes

    start = time.perf_counter()
    fit_readout(list(itertools.islice(itertools.cycle(examples), HEAD_SLIDES)), FROZEN, 0, max)
    fits = HEAD_FITS if config.preset_settings.refits_head else passes
    yield "fitting heads", (time.perf_counter() - start) / HEAD_SLIDES * count["train"] * fits, 0
    if not is_trained:
        return

    (slides, _), seconds, size = measured(len(sample), cut_slides, sample, config, weights.card)
    grids = len(next(iter(slides.values())).cuts)
    cut = count["train"] + count["validation"] / grids
    yield "cutting patches", seconds * cut, size * cut
    sizes = np.array([len(slide.cuts[0].cells) for slide in slides.values()])
    for module in config.modules:
        job = module_job(module, config, weights, slides)
        patches = time_estimate.patches_per_epoch(job, cases, sizes) * job.settings.epochs
        seconds = time_estimate.training_seconds(job, choose_device(config.device))
        yield f"Module {module} ({1000 * seconds:.0f} ms a patch)", seconds * patches, 0


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--preset", action="append", choices=["quick", "best", "paper"])
    options = parser.parse_args()
    labels = [label for label in read_labels(options.labels).labels if not label.problem]
    print(describe_machine(), f"\nAn estimate for {len(labels):,} slides.")
    print_row("preset", "part", "hours", "GB")
    with tempfile.TemporaryDirectory() as home:
        os.environ["TSOR_HOME"] = home
        for preset in options.preset or ("quick", "best", "paper"):
            config = TrainConfig(
                slides=home, out=home, preset=preset, device=options.device, views=1
            )
            own = [
                LabelledSlide(p.stem, p, fingerprint(p), 3, None, None, "train")
                for p in options.slides
            ]
            sample = [
                replace(case, fingerprint=f"{case.fingerprint}{len(preset)}{ord(preset[0])}{copy}")
                for copy in range(COPIES)
                for case in own
            ]
            total = np.zeros(2)
            for part, *needs in parts(config, cohort(labels, config.preset_settings), sample):
                print_needs(preset, part, *needs)
                total += needs
            print_needs(preset, "all", *total)


def print_needs(preset, part, seconds, size):
    print_row(preset, part, f"{seconds / 3600:.2f}", f"{size / 1e9:.1f}")


if __name__ == "__main__":
    main()
