"""Times one job, run from Python or from its panel, in a new process. `interfaces.py` runs it.

python benchmarks/fronts.py python|widget JOB SETTINGS_AS_JSON...
"""

import itertools
import json
import sys
import time
from pathlib import Path


def in_python(job, settings):
    import napari_tsor
    from napari_tsor.own_process import prepare_process

    prepare_process()  # as the other fronts do
    function, config = {
        "grade": ("grade", "GradeConfig"),
        "train": ("train", "TrainConfig"),
        "evaluate": ("evaluate", "EvaluateConfig"),
        "crc fit": ("crc_fit", "CrcFitConfig"),
        "crc predict": ("crc_predict", "CrcPredictConfig"),
    }[job]
    if job == "evaluate":
        settings["models"] = [settings.pop("model")]
    getattr(napari_tsor, function)(getattr(napari_tsor, config)(**settings))


class Window:
    """Runs each job as a user starts it, and waits until its result is on the screen."""

    def __init__(self):
        import napari
        from qtpy.QtCore import QTimer

        self.viewer, self.beats = napari.Viewer(), []
        self.heartbeat = QTimer(interval=10, timeout=lambda: self.beats.append(time.perf_counter()))
        self.heartbeat.start()
        self.wait(lambda: len(self.beats) > 20)

    def run(self, job, settings):
        self.beats = [time.perf_counter()]
        getattr(self, job.replace(" ", "_"))(settings)
        self.beats.append(time.perf_counter())

    def longest_pause(self):
        return max(later - earlier for earlier, later in itertools.pairwise(self.beats))

    def dock(self, name):
        from napari_tsor.gui.parts import open_dock

        return open_dock(self.viewer, name)

    def wait(self, condition, widget=None):
        from qtpy.QtCore import QEventLoop
        from qtpy.QtWidgets import QApplication

        while not condition():
            if widget is not None and widget.problem.text():
                sys.exit(widget.problem.text())
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def until_finished(self, widget, runner, start):
        results = []
        runner.finished.connect(results.append)
        start()
        self.wait(lambda: results, widget)

    def fill(self, widget, settings):
        for name, value in settings.items():
            field = widget.form.inputs[name]
            getattr(field, "line_edit", field).value = str(value)

    def grade(self, settings):
        panel = self.dock("Grade biopsy")
        if panel.model.folder != Path(settings["model"]):
            panel.model.choose(Path(settings["model"]))
        panel.slide.open(Path(settings["slides"][0]))
        self.until_finished(panel, panel.grading, panel.grade_button.click)

    def train(self, settings):
        widget = self.dock("Module 3: Train grader")
        self.fill(widget, settings)
        widget.start_button.click()
        model = Path(settings["out"], "model")
        self.wait(lambda: model.exists() and widget.outcome.use_button.isVisible(), widget)

    def evaluate(self, settings):
        widget = self.dock("Evaluate model")
        self.fill(widget, settings)
        self.until_finished(widget, widget.job, widget.start_button.click)

    def crc_fit(self, settings):
        risk = self.dock("CRC risk")
        self.until_finished(
            risk, risk.table.reading, lambda: risk.table.open(Path(settings["table"]))
        )
        risk.table.columns.values.choices[settings["event_value"]].pick("event_value")
        risk.table.columns.horizons.setText("5")
        self.wait(risk.run_button.isEnabled, risk)
        self.until_finished(risk, risk.job, risk.run_button.click)

    def crc_predict(self, settings):
        page = self.dock("CRC risk").new_patients
        page.open_model(Path(settings["model"]))
        self.until_finished(page, page.job, lambda: page.open_table(Path(settings["table"])))


def main():
    front, job, *rounds = sys.argv[1:]
    window = Window() if front == "widget" else None
    figures = {"seconds": [], "pause": 0}
    for settings in map(json.loads, rounds):
        start = time.perf_counter()
        if window:
            window.run(job, settings)
            figures["pause"] = max(figures["pause"], window.longest_pause())
        else:
            in_python(job, settings)
        figures["seconds"].append(time.perf_counter() - start)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
