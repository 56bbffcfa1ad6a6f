"""Agreement with the labels of slides that a model has not seen.

    python benchmarks/accuracy.py [--model MODEL --labels TABLE FOLDER]

With no arguments it scores the demo model on 120 new phantoms. With a table, it scores the rows
marked `test`.
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import argument_parser
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from napari_tsor import GradeConfig, grade, make_phantom, prepare_demo, write_phantom
from napari_tsor.prostate.cohorts.cohort import load_cohort


def score(labels, model):
    results = grade(GradeConfig(slides=list(labels), model=model))
    print(dict(Counter(result.status for result in results)))
    truth, grades, p_cancer = np.transpose(
        [
            (label, result.isup, result.p_cancer)
            for label, result in zip(labels.values(), results, strict=True)
            if result.isup is not None
        ]
    )
    kappa = cohen_kappa_score(truth, grades, labels=range(6), weights="quadratic")
    print(
        f"Of {len(truth)} with a grade: quadratic kappa {kappa:.3f}, exact grade "
        f"{np.mean(truth == grades):.0%}, detection AUC {roc_auc_score(truth > 0, p_cancer):.3f}"
    )


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--labels", type=Path)
    options = parser.parse_args()
    model = options.model or prepare_demo().model
    if options.labels:
        cases = load_cohort(options.slides[0], options.labels).slides
        score({case.path: case.isup for case in cases if case.split == "test"}, model)
        return
    print("Synthetic phantoms. Target: quadratic kappa 0.90.")
    with tempfile.TemporaryDirectory() as folder:
        labels = {Path(folder, f"{seed}.tiff"): seed % 6 for seed in range(20_000, 20_120)}
        for path, isup in labels.items():
            write_phantom(make_phantom(isup, int(path.stem)), path)
        score(labels, model)


if __name__ == "__main__":
    main()
