"""The manual's examples, run as they are written, and its links."""

import json
import re
import shlex
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from support import ROOT, write_sicap
from typer.testing import CliRunner

from napari_tsor import simulate_cohort
from napari_tsor.cli.commands import app

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# These start servers, installs or several machines; other tests and CI itself run their like.
NOT_TSOR = ("dask ", "torchrun ", "python", "py ", "xvfb-run ", "pip ", ".ci/")


def examples(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def place_model(demo):
    """The demo's, made to accept the stand-in for SICAPv2 too."""
    shutil.rmtree("run", ignore_errors=True)
    card = shutil.copytree(demo.model, Path("run/model")) / "card.json"
    stated = json.loads(card.read_bytes())
    stated["distance_limits"] |= {"review": 1e6, "refuse": 1e6}
    card.write_text(json.dumps(stated))


@pytest.fixture
def desk(tmp_path, monkeypatch, lab, demo):
    """Small stand-ins for the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    labels = pd.read_csv(lab["labels"], sep=";")[:14]
    labels.to_csv("labels.csv", index=False)
    labels.to_excel("labels.xlsx", index=False)
    for folder in ("slides", "panda/train_images"):
        shutil.copytree(lab["slides"], folder)
    panda = {"Slide": "image_id", "ISUP": "isup_grade"}
    labels.rename(columns=panda)[list(panda.values())].to_csv("panda/train.csv", index=False)
    Path("archive").mkdir()
    for name in ("biopsy.svs", "slide.svs", "archive/a.tiff"):
        shutil.copy("slides/s1.tiff", name)
    place_model(demo)
    write_sicap(tmp_path / "SICAPv2")
    cohort = pd.DataFrame(simulate_cohort(1, patients=40, features=4, signal=2.5).columns)
    for name in ("cohort.xlsx", "new-patients.xlsx"):
        cohort.to_excel(name, index=False)
    monkeypatch.setattr("napari_tsor.gui.launch.run_window", lambda *_, **__: None)
    cluster = SimpleNamespace(scale=lambda jobs: None, scheduler_address=None)
    slurm = SimpleNamespace(SLURMCluster=lambda **_: nullcontext(cluster))
    monkeypatch.setitem(sys.modules, "dask_jobqueue", slurm)


def shortened(words, lab):
    """Options that make training take seconds. Of two same options, the later counts."""
    if words[0] != "train":
        return [word for word in words if word != "--scheduler" and "tcp://" not in word]
    tiny = ["--encoder", lab["encoder"], "--encoder-weights", lab["encoder_weights"]]
    options = [*tiny, "--views", 1, "--overwrite"]
    if "paper" in words:
        options += ["--epochs", 1, "--batch-size", 4, "--patches-per-class", 4]
    if "--ablation" in words:  # four runs, which test_modules makes
        options.append("--check")
    return [*words, *map(str, options)]


@pytest.mark.usefixtures("desk", "short_head_fitting")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, lab, demo, capsys):
    for language, text in examples(page):
        shutil.rmtree("results", ignore_errors=True)
        if language == "python":
            exec(text.replace('"/shared/', '"'), {})
            assert capsys.readouterr().out
            continue
        for line in text.replace("\\\n", " ").splitlines():
            if line.startswith(NOT_TSOR) or language not in ("", "sh", "bash"):
                continue
            program, *words = shlex.split(line)
            assert program == "tsor"
            done = CliRunner().invoke(app, shortened(words, lab))
            assert done.exit_code == 0, f"{line}\n{done.output}\n{done.exception!r}"
            if words[0] == "train":  # what follows needs a model that knows its phantoms
                place_model(demo)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(named) > 20
    assert [name for name in named if not any((ROOT / "napari_tsor").rglob(name))] == []
