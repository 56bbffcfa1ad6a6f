"""The second tab: the verdict, the figures and the tables of one horizon."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog

from napari_tsor.crc import wording
from napari_tsor.crc.report.figures import Chart, charts
from napari_tsor.crc.report.write import FORMATS
from napari_tsor.crc.results import Metrics
from napari_tsor.gui.crc.controls import Choice, ReadOnlyTable, button
from napari_tsor.gui.parts import CAUTION, GOOD, Dock, Text, column, row
from napari_tsor.gui.plot import Plot
from napari_tsor.reports.figures import render
from napari_tsor.storage import write_file


class ResultsPage(Dock):
    """The "Results" tab."""

    failed = Signal(str)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._metrics: Metrics | None = None
        self._charts: dict[str, Chart] = {}
        self.source = Text()
        self.horizon = Choice()
        self.horizon.setFixedWidth(95)
        self.warnings = Text(style=CAUTION)
        self.headline, self.evidence = Text(), Text()
        self.chart = Choice()
        self.plot = Plot(viewer, height=300)
        self.caption, self.findings = Text(), Text()
        self.performance, self.stages = ReadOnlyTable(6), ReadOnlyTable(7)
        saver = button("Save figure…", self._ask_to_save)
        self._figures = column(
            row(self.chart, saver, stretch=self.chart),
            self.plot,
            self.caption,
            self.performance,
            self.findings,
            self.stages,
        )
        top = row(self.horizon, self.source, stretch=self.source)
        self.set_content(top, self.warnings, self.headline, self.evidence, self._figures)
        self.horizon.activated.connect(self._show_horizon)
        self.chart.activated.connect(self._show_chart)

    def show_metrics(self, metrics: Metrics) -> None:
        """Show an analysis, starting at the first horizon that has a model."""
        self._metrics = metrics
        self.source.say(metrics.table)
        self.chart.offer({})
        self.verticalScrollBar().setValue(0)  # the verdict comes first
        self.warnings.say("\n".join(metrics.warnings))
        judged = next((key for key, horizon in metrics.horizons.items() if horizon.model), None)
        self.horizon.offer(
            {key: wording.years(h.years) for key, h in metrics.horizons.items()}, judged
        )
        self._show_horizon()

    def save_figure(self, path: Path) -> None:
        """Save the figure in view, in the format that the file's suffix names."""
        try:
            write_file(path, render(self._charts[self.chart.value].draw, path.suffix[1:].lower()))
        except OSError as error:
            self.failed.emit(f"{path} cannot be written ({error.strerror}).")

    def _show_horizon(self) -> None:
        assert self._metrics
        horizon = self._metrics.horizons[self.horizon.value]
        self.headline.setStyleSheet(GOOD if horizon.status == "signal" else CAUTION)
        self.headline.say(horizon.verdict[0])
        self.evidence.say(" ".join(horizon.verdict[1:]))
        self._charts = {chart.name: chart for chart in charts(self._metrics, horizon)}
        self._figures.setVisible(bool(self._charts))
        if self._charts:
            self.chart.offer({name: name for name in self._charts}, self.chart.value)
            self.performance.show_rows(wording.performance_table(horizon, intervals=False))
            self.findings.say("\n".join(f"• {line}" for line in wording.findings(horizon)))
            self.stages.show_rows(wording.stage_table(horizon))
            self._show_chart()

    def _show_chart(self) -> None:
        chart = self._charts[self.chart.value]
        self.plot.show_figure(chart.draw)
        self.caption.say(chart.caption)

    def _ask_to_save(self) -> None:
        kinds = {f"{kind.upper()} (*.{kind})": kind for kind in FORMATS}
        start = f"{self.horizon.value}y {self.chart.value.replace(':', '')}"
        name, kind = QFileDialog.getSaveFileName(self, "Save the figure", start, ";;".join(kinds))
        if not name:
            return
        if Path(name).suffix[1:].lower() in FORMATS:
            self.save_figure(Path(name))
        elif (path := Path(f"{name}.{kinds[kind]}")).exists():  # the dialog did not ask about it
            self.failed.emit(f"{path} already exists. Choose another name.")
        else:
            self.save_figure(path)
