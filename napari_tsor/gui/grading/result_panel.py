"""The grade, its probabilities and its caveats."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QProgressBar, QVBoxLayout, QWidget

from napari_tsor.gui.parts import CAUTION, GOOD, STOP, Text, fill, row
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.result import percent
from napari_tsor.prostate.findings.statement import Ruling, statement
from napari_tsor.prostate.gleason import GRADES

STATUS_STYLES = {"graded": GOOD, "review": CAUTION, "refused": STOP, "failed": STOP}
_BAR = "QProgressBar {{ border: none; }} QProgressBar::chunk {{ background: {}; }}"


class ResultPanel(QWidget):
    """The headline of a result, with its reason and notes."""

    def __init__(self) -> None:
        super().__init__()
        self.headline = Text()
        self.score = Text()
        self.score.setMinimumWidth(0)
        self.reason = Text()
        self.cancer = Text()
        self.notes = Text(style=CAUTION)
        self.probabilities = QWidget()
        """The bars of each grade's probability. They are laid out on a tab, and not here."""
        grid = QGridLayout(self.probabilities)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(1)
        self.bars = [QProgressBar() for _ in GRADES]
        self.percents = [QLabel() for _ in GRADES]
        for grade, (bar, label) in enumerate(zip(self.bars, self.percents, strict=True)):
            bar.setRange(0, 1000)
            bar.setTextVisible(False)
            bar.setFixedHeight(11)
            label.setAlignment(Qt.AlignmentFlag.AlignRight)
            name = QLabel(f"Grade group {grade}" if grade else "No carcinoma")
            for place, widget in enumerate((name, bar, label)):
                grid.addWidget(widget, grade, place)
        grid.setRowStretch(len(GRADES), 1)
        top = row(self.headline, self.score, stretch=self.headline)
        parts = (top, self.cancer, self.reason, self.notes)
        fill(self, QVBoxLayout(), parts)

    def show_result(self, graded: Graded, ruling: Ruling | None = None) -> None:
        """Show a result. The reviewers' decision, if there is one, takes the headline."""
        result, said = graded.result, statement(graded.result, ruling)
        isup = "" if said.isup is None or said.ruling else f" (ISUP {said.isup})"
        self.headline.say(said.headline + isup)
        self.score.say(str(said.gleason) if said.score_text and not said.ruling else "")
        self.score.setToolTip(f"{said.score_text}, of all cores together")
        style = GOOD if said.ruling and said.isup is not None else STATUS_STYLES[result.status]
        for label in (self.headline, self.score):
            label.setStyleSheet(f"{style} font-size: 12pt; font-weight: bold;")
        prefix = "Needs review. " if result.status == "review" and not said.ruling else ""
        self.reason.say(prefix + result.reason)
        self.notes.say("\n".join(result.notes))
        if said.ruling:
            self.cancer.say(f"The model had said: {result.headline}.")
        elif result.p_cancer is None:
            self.cancer.say("")
        else:
            chance = percent(result.p_cancer)
            self.cancer.say(f"Probability of cancer: {chance}. {said.plausible_text}.")
        for grade, probability in enumerate(result.probabilities or ()):
            # A small number would read as evidence against a grade that the model cannot know.
            known = graded.card.training.slides_per_grade[grade] > 0
            note = "" if known else " (untrained)"
            self.percents[grade].setText(percent(probability) + note)
            self.bars[grade].setValue(round(1000 * probability))
            colour = "#2e86c1" if grade == result.isup else "#8d99a6"
            self.bars[grade].setStyleSheet(_BAR.format(colour))
