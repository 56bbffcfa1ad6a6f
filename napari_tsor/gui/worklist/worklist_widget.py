"""The "Worklist" dock widget: its controls, and opening a worklist."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QApplication,
    QCheckBox,
    QComboBox,
    QFileDialog,
    QInputDialog,
    QLabel,
    QLineEdit,
    QMenu,
    QPushButton,
    QWidget,
)

from napari_tsor.gui.model_picker import ModelPicker
from napari_tsor.gui.napari_compat import unwrap
from napari_tsor.gui.parts import CAUTION, STOP, Dock, Text, column, row
from napari_tsor.gui.preferences import load_preferences, save_preferences
from napari_tsor.gui.viewing.navigator import NavigatorWidget
from napari_tsor.gui.worklist import keys
from napari_tsor.gui.worklist.background import Background
from napari_tsor.gui.worklist.exporter import Exporter
from napari_tsor.gui.worklist.grade_panel_link import GradePanelLink
from napari_tsor.gui.worklist.review_form import ACCEPT_KEY, KEYED_GRADES, WITHDRAW_KEY, ReviewForm
from napari_tsor.gui.worklist.session import Session
from napari_tsor.gui.worklist.slide_list import SlideList
from napari_tsor.prostate.review.agreement import describe_agreement
from napari_tsor.prostate.review.exposure import login_name
from napari_tsor.prostate.review.reviewer_view import Order, ReviewerView
from napari_tsor.prostate.review.worklist import ChosenModel, Worklist
from napari_tsor.slides.source import BELIEVABLE_MPP

if TYPE_CHECKING:
    import napari

ORDERS: dict[str, Order] = {
    "By case": "case",
    "Most suspicious": "suspicion",
    "Least certain": "uncertainty",
}
_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.xls *.ods);;All files (*)"
_WELCOME = (
    "Open a folder of slides, or a table that says which slides make up each case. They are graded "
    "in the background, and your reviews are saved as you make them."
)
_OFF_THE_LIST = "The slide in view is not the list’s. Click a row to go on."


class WorklistWidget(Dock):
    """The panel in which a pathologist reviews a list of slides and exports their reports."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self._viewer = napari_viewer
        preferences = load_preferences()
        self._reviewer_name = preferences.reviewer or login_name()
        self._is_blind = preferences.blind
        self._last_source = preferences.source
        self._mpp: float | None = None
        self.slides, self.form, self.exporter = SlideList(), ReviewForm(), Exporter()
        self.link = GradePanelLink(self, napari_viewer)
        self.session = Session(self, self.link, self.slides, self.form)
        self.loader = Background(self)
        self._counting = QTimer(self, singleShot=True, interval=200, timeout=self._count)
        self._lay_out()
        self._connect()
        self._bind_keys()
        if folder := self.link.existing_model():
            self.model.choose(folder, remember=False)

    def _lay_out(self) -> None:
        self.open_button = QPushButton("Open")
        menu = QMenu(self)
        self.open_button.setMenu(menu)
        menu.addAction("Folder of slides…", self._ask_for_folder)
        menu.addAction("Table of cases…", self._ask_for_table)
        self.reopen = menu.addAction("The last worklist again", self._reopen)
        self.reopen.setEnabled(bool(self._last_source))
        menu.addSeparator()
        menu.addAction("Pixel size of slides that state none…", self._ask_for_mpp)
        self.reviewer = QLineEdit(self._reviewer_name)
        self.reviewer.setToolTip("The name under which your reviews are saved.")
        self.blind = QCheckBox("Blind")
        self.blind.setToolTip("Hide each slide’s result until you have given your own grade.")
        self.blind.setChecked(self._is_blind)
        self.model = ModelPicker(brief=True)
        self.search = QLineEdit(placeholderText="Find slide, case or site", clearButtonEnabled=True)
        self.order = QComboBox()
        self.order.addItems(list(ORDERS))
        self.order.setEnabled(not self.blind.isChecked())
        self.status, self.agreement = Text(), Text()
        self.status.setToolTip(keys.HELP)
        self.pause = QPushButton("Pause")
        self.problem, self.notices = Text(style=STOP), Text(style=CAUTION)
        self.welcome, self.hint = Text(f"{_WELCOME}\n\n{keys.HELP}"), Text(style=CAUTION)
        self.file_notice = Text(style=CAUTION)
        self._body = column(
            row(self.search, self.order, stretch=self.search),
            self.slides,
            row(self.status, self.pause, stretch=self.status),
            self.agreement,
            self.hint,
            self.file_notice,
            self.form,
        )
        self._body.layout().setStretchFactor(self.slides, 1)
        top = (
            self.open_button,
            self.exporter.button,
            QLabel("Reviewer"),
            self.reviewer,
            self.blind,
        )
        self.set_content(
            row(*top, stretch=self.reviewer),
            self.model,
            self.problem,
            self.notices,
            self.exporter,
            self.welcome,
            self._body,
            footer=(Text("For research use. Not a certified medical device.", "font-size: 8pt;"),),
        )
        self.widget().layout().setStretchFactor(self._body, 1000)
        self._body.hide()
        self.exporter.hide()
        self.exporter.button.setEnabled(False)
        for button in self.findChildren(QPushButton):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the keys to the list

    def _connect(self) -> None:
        self.search.textChanged.connect(self._arrange)
        self.search.returnPressed.connect(partial(self._step, 1))
        self.order.activated.connect(self._on_order_chosen)
        self.blind.toggled.connect(self._on_reviewer_changed)
        self.blind.clicked.connect(self._focus_list)
        self.reviewer.returnPressed.connect(self._focus_list)
        self.reviewer.editingFinished.connect(self._on_reviewer_changed)
        self.model.changed.connect(self._load_model)
        self.pause.clicked.connect(self._pause_or_resume)
        # By the first save the notices have been read, and the list needs the room.
        self.form.saved.connect(self.notices.hide)
        self.form.details.clicked.connect(self.link.show_cores)
        self.form.confirmation.answered.connect(self._focus_list)
        self.link.map_changed.connect(self.form.legend.describe)
        self.exporter.wanted.connect(self.export)
        self.exporter.files_checked.connect(self.session.refresh)
        self.session.files_changed.connect(self.file_notice.say)
        self.link.model_changed.connect(self._follow_model)
        self.session.queue.model_replaced.connect(self._reload_model)
        self.session.changed.connect(self._count_soon)
        for signal in (self.session.troubled, self.loader.failed):
            signal.connect(self._on_trouble)
        QApplication.instance().aboutToQuit.connect(self.form.flush)
        QApplication.instance().focusChanged.connect(self._keep_keys)

    def _keep_keys(self, _: Any, focused: Any) -> None:
        """Give the focus back to the list after a click on the picture, so that the arrows work."""
        is_picture = focused is not None and focused.inherits("QOpenGLWidget")
        if is_picture and _is_in_sight(self.slides):
            self.slides.setFocus()

    def _bind_keys(self) -> None:
        deciding = (*KEYED_GRADES, ACCEPT_KEY, WITHDRAW_KEY)
        decisions = {key: partial(self._decide_by_key, key) for key in deciding}
        actions: keys.Actions = {**decisions, "N": self._write_note}
        guarded = {key: partial(self._act_if_in_use, action) for key, action in actions.items()}
        self._window_keys = keys.WindowKeys(self._viewer, guarded)
        keys.bind(self.form.grade_button.menu(), decisions)  # an open menu takes every key
        keys.bind(self.slides, {"Space": self.session.go_to_undecided})
        keys.bind(self.form.note, {"Esc": self.slides.setFocus})
        moves = {"PgDown": partial(self._step, 1), "PgUp": partial(self._step, -1)}
        keys.bind(self, moves, anywhere=True, repeats=True)

    def _take_keys(self) -> None:
        dock = self.parentWidget()
        if self.session.reviewer_view and self.isVisible() and dock:
            # The dock's parent is the main window, even while the dock floats.
            self._window_keys.take(dock.parentWidget() or dock)

    def _act_if_in_use(self, action: Callable[[], object]) -> None:
        """Run a key's action, unless the key may have been meant for another panel."""
        if _is_in_sight(self) and not self._is_other_panel_in_use():
            action()
        else:
            self._viewer.status = keys.IGNORED

    def _is_other_panel_in_use(self) -> bool:
        """Return whether the user is working in a panel that floats or lies beside this one."""
        focused = QApplication.focusWidget()
        if focused is None:
            return False
        for panel in unwrap(self._viewer).window.dock_widgets.values():
            widget = getattr(panel, "native", panel)  # another plugin's may be a magicgui widget
            # The navigator moves the picture, which is part of reading the slide.
            if widget is self or isinstance(widget, NavigatorWidget):
                continue
            if widget.isAncestorOf(focused) and _is_in_sight(widget):
                return True
        return False

    def _decide_by_key(self, key: str) -> None:
        self.form.grade_button.menu().close()
        self.form.press(key)
        if self.form.confirmation.is_open:
            self.ensureWidgetVisible(self.form.confirmation)

    def _write_note(self) -> None:
        self.activateWindow()
        self.form.write_note()

    def open(self, source: Path) -> None:
        """Open a folder of slides or a table of cases, which is read in the background."""
        model = self.model.folder
        self.problem.say("")
        self.welcome.say(f"Opening {source.name}…")
        self.loader.forget()
        self.loader.run(
            lambda: Worklist(source, ChosenModel.of(model) if model else None), self._on_opened
        )

    def export(self, choice: str) -> None:
        """Start the export that this item of the Export menu names."""
        if self.session.reviewer_view and self.form.flush():
            current = self.slides.current
            self.exporter.export(
                self.session.reviewer_view, choice, current.listed.case if current else None
            )

    def set_mpp(self, mpp: float | None) -> None:
        """Set the pixel size of the slides that state none, for this worklist alone."""
        self._mpp = mpp
        self._load_model()

    def shut_down(self) -> None:
        """Save the note, stop all work and give napari its keys back."""
        self.form.flush()
        self.loader.forget()
        self.exporter.stop()
        self.session.stop()
        self._window_keys.give_back()
        self.link.set_blind(False)
        self.link.set_reviewer(None)
        for runner in (self.session.queue.runner, self.exporter.runner):
            runner.worker.close()

    def hideEvent(self, event: Any) -> None:
        self.form.flush()
        if not event.spontaneous():  # the panel is closed, and not merely minimised
            self._window_keys.give_back()
        super().hideEvent(event)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._take_keys()

    def changeEvent(self, event: Any) -> None:
        # napari closes a panel by orphaning it, and leaves it to the garbage collector.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
        super().changeEvent(event)

    def _on_opened(self, worklist: Worklist) -> None:
        self.welcome.say("")
        if not self.form.flush():
            return
        self._mpp = None  # one scanner's size must never carry over to another's slides
        self._last_source = str(worklist.source)
        save_preferences(source=self._last_source)
        self.reopen.setEnabled(True)
        self.file_notice.say("")
        reviewer_view = ReviewerView(worklist, self._reviewer_name, self.blind.isChecked())
        self.session.start(reviewer_view)
        self.link.set_reviewer(reviewer_view.reviewer)
        self._take_keys()
        self.notices.say(" ".join(worklist.notices))
        self.search.clear()
        self._arrange()
        self._body.show()
        self.exporter.button.setEnabled(True)
        is_typing_name = self.reviewer.hasFocus() and self.reviewer.isModified()
        if not is_typing_name:  # the rest of the name would be taken for decisions
            self._focus_list()
        self.status.say(f"{len(worklist.entries):,} slides")
        opened_with = worklist.grading.config.model if worklist.grading else None
        if opened_with != self.model.folder:
            self._load_model()

    def _load_model(self) -> None:
        if self.session.reviewer_view and self.model.folder:
            self.problem.say("")
            self.session.use(None)  # no answer may stand under another model's name
            self.link.use_model(self.model.folder)
            load = partial(ChosenModel.of, self.model.folder, self._mpp)
            self.loader.run(lambda: load().load_answers(), self._on_model)

    def _on_model(self, grading: ChosenModel) -> None:
        if (grading.config.model, grading.config.mpp) == (self.model.folder, self._mpp):
            self.session.use(grading)
            self._arrange()

    def _follow_model(self, folder: Path) -> None:
        if folder != self.model.folder:
            self.model.choose(folder, remember=False)
        else:
            self.session.refresh()

    def _reload_model(self) -> None:
        assert self.model.folder
        self.model.choose(self.model.folder, remember=False)

    def _on_reviewer_changed(self) -> None:
        """Apply a new reviewer's name or Blind setting, unless the note cannot be saved."""
        name = " ".join(self.reviewer.text().split()) or self._reviewer_name
        is_blind = self.blind.isChecked()
        if (name, is_blind) == (self._reviewer_name, self._is_blind) or not self.form.flush():
            self.reviewer.setText(self._reviewer_name)
            self.blind.setChecked(self._is_blind)
            return
        # Each is saved only when it changes, because another window may have changed the other.
        if name != self._reviewer_name:
            save_preferences(reviewer=name)
        if is_blind != self._is_blind:
            save_preferences(blind=is_blind)
        self._reviewer_name, self._is_blind = name, is_blind
        self.order.setEnabled(not is_blind)
        if is_blind:
            self.order.setCurrentIndex(0)
        if reviewer_view := self.session.reviewer_view:
            reviewer_view.reviewer, reviewer_view.blind = name, is_blind
            self.form.reload()
            self._arrange()
            self.session.refresh()

    def _arrange(self) -> None:
        self.slides.arrange(ORDERS[self.order.currentText()], self.search.text())

    def _on_order_chosen(self) -> None:
        self._arrange()
        if self.slides.entries:
            self.slides.choose(self.slides.entries[0])
        self.slides.setFocus()

    def _focus_list(self) -> None:
        self.slides.setFocus()

    def _step(self, rows: int) -> None:
        self.slides.step(rows)
        self.slides.setFocus()

    def _pause_or_resume(self) -> None:
        queue = self.session.queue
        if queue.active and not queue.is_paused:
            queue.is_paused = True
        else:
            self.problem.say("")
            queue.resume()
        self._count()

    def _on_trouble(self, message: str) -> None:
        self.problem.say(message)
        self.welcome.say("" if self.session.reviewer_view else _WELCOME)
        self._count()

    def _count_soon(self) -> None:
        if not self._counting.isActive():
            self._counting.start()

    def _count(self) -> None:
        """Update the counts, the Pause button and the agreement below the list."""
        reviewer_view, queue = self.session.reviewer_view, self.session.queue
        if reviewer_view is None:
            return
        worklist = reviewer_view.worklist
        self.status.say(_describe_progress(reviewer_view))
        is_running = queue.active is not None and not queue.is_paused
        has_failures = any(entry.failure and not entry.missing for entry in worklist.entries)
        if is_running:
            self.pause.setText("Pause")
        elif queue.is_paused:
            self.pause.setText("Resume")
        else:
            self.pause.setText("Try again")
        self.pause.setVisible(is_running or queue.is_paused or has_failures)
        self.agreement.say(describe_agreement(worklist, reviewer_view.reviewer))
        self.hint.say(_OFF_THE_LIST if self.session.is_off_the_list else "")

    def _ask_for_folder(self) -> None:
        start = self._last_source
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder of slides", start):
            self.open(Path(folder))

    def _ask_for_table(self) -> None:
        start = self._last_source
        if file := QFileDialog.getOpenFileName(self, "Open a table of cases", start, _TABLES)[0]:
            self.open(Path(file))

    def _reopen(self) -> None:
        self.open(Path(self._last_source))

    def _ask_for_mpp(self) -> None:
        question = (
            "Microns per pixel, from the scanner’s records, or 0 for none.\n"
            "A wrong size gives a wrong grade. It holds for this worklist alone."
        )
        low, high = BELIEVABLE_MPP
        mpp, is_given = QInputDialog.getDouble(
            self, "Pixel size", question, self._mpp or 0, 0, high, 4
        )
        if is_given and 0 < mpp < low:
            self.problem.say(f"A pixel size lies between {low} and {high:g} µm.")
        elif is_given:
            self.set_mpp(mpp or None)


def _is_in_sight(widget: QWidget) -> bool:
    """Return whether any of a widget can be seen. Qt calls a dock behind another tab visible."""
    return not widget.visibleRegion().isEmpty()


def _describe_progress(reviewer_view: ReviewerView) -> str:
    """Return how many slides are reviewed, and how many still wait to be checked or graded."""
    worklist = reviewer_view.worklist
    entries = worklist.entries
    text = f"{sum(map(reviewer_view.is_decided, entries)):,} of {len(entries):,} reviewed"
    unchecked = sum(not (entry.fingerprint or entry.missing) for entry in entries)
    if unchecked:
        return f"{text}, {unchecked:,} still to be checked"
    waiting = sum(not (worklist.answer(one) or one.missing or one.failure) for one in entries)
    if waiting and worklist.grading:
        return f"{text}, {waiting:,} to be graded"
    return text
