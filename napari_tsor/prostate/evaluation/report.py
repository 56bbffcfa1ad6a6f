"""An evaluation as one page, with each figure as a file of its own too."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from napari_tsor.prostate.evaluation import figures
from napari_tsor.prostate.evaluation.attention_overlap import CANCER_PATCH, Overlap
from napari_tsor.prostate.evaluation.metrics import Predictions
from napari_tsor.prostate.evaluation.results import (
    METRIC_NAMES,
    REPORT_FILE,
    Evaluation,
    ModelScores,
)
from napari_tsor.prostate.findings.result import percent
from napari_tsor.reports.figures import Draw, render
from napari_tsor.reports.page import Section, write_page
from napari_tsor.shell import command_line
from napari_tsor.stats import RESAMPLES
from napari_tsor.storage import write_file

_FEW_SLIDES = 100
_BY_CENTRE = ("kappa", "accuracy", "detection_auc")
_METHOD = (
    f"Brackets give 95% intervals from {RESAMPLES:,} bootstrap samples of whole patients. Grade F1 "
    "is the mean over the grades that occur. Detection is ISUP 1 to 5 against 0, and its F1 is "
    "that of cancer. Slides marked review count as graded. Training slides are recognised by "
    "their content; their patients and sections are recognised only within this table. A figure "
    "has no interval where the slides are too few, or hold no error, to give one."
)


def figure_files(models: int) -> list[str]:
    """Return the name of every figure that a report on this many models can have."""
    names = ["roc", "calibration", "radar"]
    for number in range(1, models + 1):
        names += [f"confusion-{number}", f"attention-{number}"]
    return [f"figures/{name}.png" for name in names]


def write_report(
    draft: Path,
    out: Path,
    evaluation: Evaluation,
    predictions: Mapping[str, Predictions],
    overlaps: Mapping[str, Mapping[str, Overlap]],
) -> None:
    """Write the page and its figures into `draft`, whose files will move to `out`."""

    def picture(name: str, caption: str, draw: Draw) -> tuple[str, bytes]:
        content = render(draw)
        write_file(draft / "figures" / f"{name}.png", content)
        return caption, content

    models = evaluation.models
    pictures = []
    if models[0].metrics["detection_auc"].value is not None:
        caption = "Each point is a set of slides with similar probabilities."
        pictures += [
            picture("roc", "ROC curve.", partial(figures.roc_curves, by_model=predictions)),
            picture("calibration", caption, partial(figures.calibration, by_model=predictions)),
        ]
    caption = "The centre is not zero."
    pictures.append(picture("radar", caption, partial(figures.radar, models=models)))
    table: list[list[object]] = [
        ["", *(model.name for model in models)],
        *(
            [title, *(model.metrics[name] for model in models)]
            for name, title in METRIC_NAMES.items()
        ),
        ["Brier score of cancer", *(f"{model.brier:.3f}" for model in models)],
    ]
    sections = [
        Section("Slides", evaluation.coverage(), _warnings(evaluation)),
        Section("Results", [_METHOD], table=table, pictures=pictures),
    ]
    for number, model in enumerate(models, 1):
        draw = partial(figures.confusion_matrix, counts=model.confusion, title=model.name)
        matrix = picture(f"confusion-{number}", "Slides by label and by grade given.", draw)
        sections += [
            Section(model.name, warnings=model.caveats, pictures=[matrix]),
            *_centres(model),
        ]
        if model.attention:
            shown = dict(list(overlaps[model.name].items())[:4])
            caption = (
                "The first slides' most attended patches, each with its mask. Orange is cancer."
            )
            draw = partial(figures.attended_patches, overlaps=shown)
            sections.append(_attention(model, picture(f"attention-{number}", caption, draw)))
        sections.append(_worst_errors(model, out))
    write_page(draft / REPORT_FILE, "Evaluation of prostate grading", sections)


def _warnings(evaluation: Evaluation) -> list[str]:
    warnings = []
    if evaluation.synthetic:
        warnings.append("SYNTHETIC: these are results on generated slides, not on patients.")
    scored = evaluation.models[0].slides
    if scored < _FEW_SLIDES:
        warnings.append(f"With {scored} slides, the figures and their intervals are rough.")
    return warnings


def _centres(model: ModelScores) -> Sequence[Section]:
    header = ["Centre", "Slides", *(METRIC_NAMES[name] for name in _BY_CENTRE)]
    rows = [
        [centre, scores.slides, *(scores.metrics[name] for name in _BY_CENTRE)]
        for centre, scores in model.centres.items()
    ]
    return [Section(f"{model.name}: by centre", table=[header, *rows])] if rows else []


def _attention(model: ModelScores, picture: tuple[str, bytes]) -> Section:
    scores = model.attention
    assert scores
    text = (
        f"Slides whose mask shows both cancer patches (at least {CANCER_PATCH:.0%} cancer) and "
        f"others: {scores.slides:,}. On these, {scores.attention_on_cancer:.0%} of the attention "
        f"fell on cancer, which made up {scores.cancer_share:.0%} of the tissue. The most attended "
        f"patch was a cancer patch in {scores.top_patch_in_cancer:.0%} of them. Attention told "
        f"cancer patches from others with a mean AUC of {scores.auc:.2f}."
    )
    return Section(f"{model.name}: attention against the masks", [text], pictures=[picture])


def _worst_errors(model: ModelScores, out: Path) -> Section:
    heading = f"{model.name}: worst errors"
    if not model.worst_errors:
        return Section(heading, ["Every grade agrees with its label."])
    header = ["Slide", "Labelled ISUP", "Model's ISUP", "Its probability", "Status"]
    rows = [
        [e.slide, e.label, e.isup, percent(e.probability), e.status] for e in model.worst_errors
    ]
    command = command_line(["tsor", "view", "--evaluation", str(out.absolute())])
    text = f"To see them, open this folder in the Evaluate model panel, or run: {command}"
    return Section(heading, [text], table=[header, *rows])
