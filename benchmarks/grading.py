"""File to grade and heatmap, warm, beside the baseline on the same patches.

    python benchmarks/grading.py [--device cuda] [--model MODEL SLIDE...]

With no arguments it grades generated slides with the demo model.
"""

import functools
import sys
import tempfile

import numpy as np
import torch
from common import (
    Baseline,
    argument_parser,
    describe_machine,
    generated_slides,
    median_seconds,
    print_row,
)

from napari_tsor import GradeConfig, grade, prepare_demo
from napari_tsor.prostate.inference.loaded_model import LoadedModel


def grade_with_heatmap(config):
    (result,) = grade(config)
    if result.attention is None:
        sys.exit(f"{result.slide} got no grade: {result.reason}")
    result.attention.render()
    return result


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("Skipped: there is no CUDA GPU.")
        return
    model = options.model or prepare_demo().model
    baseline = Baseline(model, options.device, torch.float16 if on_gpu else torch.float32)
    reference = LoadedModel.reference(model)
    print(describe_machine(), torch.cuda.get_device_name() if on_gpu else "")
    print(f"Targets: {2 if on_gpu else 8}x the baseline, and within 0.02 of eager fp32.")
    print_row("slide", "patches", "baseline", "napari-tsor", "ratio", "from fp32", "runtime")
    with tempfile.TemporaryDirectory() as folder:
        for path in options.slides or generated_slides(folder):
            config = GradeConfig(slides=[path], model=model, device=options.device)
            result = grade_with_heatmap(config)
            patches = len(result.attention.cells)
            ours = median_seconds(functools.partial(grade_with_heatmap, config), 9)
            theirs = median_seconds(
                functools.partial(baseline.grade, result), 5 if patches < 100 else 1
            )
            exact = reference.grade(path, config).probabilities
            gap = np.abs(np.subtract(result.probabilities, exact)).max()
            times = f"{theirs:.2f} s", f"{ours:.3f} s", f"{theirs / ours:.1f}x"
            print_row(path.stem[:20], patches, *times, f"{gap:.0e}", result.runtime)


if __name__ == "__main__":
    main()
