"""Every job through Python, the command and its widget, on a small and a tenfold input.

    xvfb-run -a python benchmarks/interfaces.py [--seed N] [--jobs JOB...] [--sizes SIZE...]

Inputs are generated from the seed. Cold is a new process with nothing cached of the input; warm
is the same job again. A widget's time begins with opening it.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import describe_machine, print_row

from napari_tsor import make_phantom, prepare_demo, simulate_cohort, write_phantom
from napari_tsor.caches import clear_caches
from napari_tsor.samples.crc_cohort import SETTINGS
from napari_tsor.storage import cache_dir

JOBS = ("grade", "train", "evaluate", "crc fit", "crc predict")
SIZES = {"small": 1, "tenfold": 10}


def make_settings(job, folder, scale, seed, model):
    folder.mkdir(exist_ok=True)
    if job == "grade":
        phantom = make_phantom(3, seed, mpp=0.485, cores=scale, length_mm=8)
        write_phantom(phantom, folder / "core.tiff")
        return {"slides": [folder / "core.tiff"], "model": model}
    if job in ("train", "evaluate"):
        rows = ["slide,isup"]
        for number in range(12 * scale):
            rows.append(f"s{number},{number % 6}")
            if not (path := folder / f"slides/s{number}.tiff").exists():
                write_phantom(make_phantom(number % 6, seed + number, length_mm=2), path)
        (folder / "labels.csv").write_text("\n".join(rows))
        cohort = {"slides": folder / "slides", "labels": folder / "labels.csv"}
        return cohort | {"model": model} if job == "evaluate" else cohort
    table = simulate_cohort(seed, patients=80 * scale, features=40).write(folder / "cohort.csv")
    fitting = {"table": table, **SETTINGS, "horizons": [5]}
    if job == "crc fit":
        return fitting
    run(command("crc fit", fitting | {"out": folder / "fitted"}))
    return {"table": table, "model": folder / "fitted"}


def command(job, settings):
    words = [sys.executable, "-m", "napari_tsor.cli", *job.split()]
    for name, value in settings.items():
        option = "--" + name.replace("horizons", "horizon").replace("_", "-")
        is_argument = name == "table" or (name, job) == ("slides", "grade")
        for item in value if isinstance(value, list) else [value]:
            words += [item] if is_argument else [option, item]
    return words


def run(words):
    """Its output, its seconds, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.05)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{words} failed:\n{errors.read()}")
        return output.read(), seconds, peak / 1e6


def measure(job, settings, folder):
    def rounds(front):
        clear_caches(["patches", "embeddings", "sections"])
        ending = ".csv" if job == "crc predict" else ""
        return [settings | {"out": folder / f"{job}-{front}-{n}{ending}"} for n in range(2)]

    def through(front):
        stated = [json.dumps(one, default=str) for one in rounds(front)]
        output, _, _ = run(
            [sys.executable, Path(__file__).with_name("fronts.py"), front, job, *stated]
        )
        return json.loads(output.splitlines()[-1])

    python, widget = through("python"), through("widget")
    _, seconds, peaks = zip(*(run(command(job, one)) for one in rounds("command")), strict=True)
    pairs = (
        "{:.1f} / {:.1f}".format(*pair) for pair in (python["seconds"], seconds, widget["seconds"])
    )
    return *pairs, f"{widget['pause']:.1f}", f"{max(peaks):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=20_000)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    model, networks = prepare_demo().model, cache_dir() / "networks"
    print(describe_machine(), "- seconds, cold / warm")
    print_row("job", "input", "Python", "command", "widget", "longest pause", "command's MB")
    with tempfile.TemporaryDirectory() as home:
        os.environ["TSOR_HOME"] = home  # so that the user's own caches are not cleared
        if networks.exists():
            shutil.copytree(networks, cache_dir() / "networks")
        for job in options.jobs:
            for size in options.sizes:
                folder = Path(home, size)
                settings = make_settings(job, folder, SIZES[size], options.seed, model)
                print_row(job, size, *measure(job, settings, folder))


if __name__ == "__main__":
    main()
