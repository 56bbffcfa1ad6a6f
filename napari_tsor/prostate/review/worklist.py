"""A folder or table of slides, with each one's answer from the model and its reviews."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from napari_tsor.errors import SlideError
from napari_tsor.prostate.cohorts.case_table import CaseSlide, list_cases
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.findings.conclusion import corrected, needs_regrading
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.inference import result_cache
from napari_tsor.prostate.inference.result_key import grading_key
from napari_tsor.prostate.model_card import ModelCard, read_card
from napari_tsor.prostate.review.records import Reviews
from napari_tsor.prostate.review.store import ReviewStore
from napari_tsor.slides.files import slide_name
from napari_tsor.slides.identity import checksum, fingerprint, stamp


@dataclass(eq=False, slots=True)
class Entry:
    """One slide of a worklist, and what is known of its file."""

    listed: CaseSlide
    stamp: str = ""
    """The state of the file when it was last read, by which a change is noticed."""
    fingerprint: str | None = None
    """The file's fingerprint, or None until the file has been read."""
    checksum: str = ""
    """The whole file's checksum. It is slow to find, so a slide with no result has none."""
    missing: str = ""
    """Why the file cannot be read."""
    failure: str = ""
    """Why the model could not grade it. It is not kept, since the cause may pass."""


@dataclass(frozen=True)
class ChosenModel:
    """A model with its settings, and its answers so far."""

    config: GradeConfig
    card: ModelCard
    key: str
    answers: dict[result_cache.Variant, Answer]

    @classmethod
    def of(cls, model: Path, mpp: float | None = None) -> Self:
        config = GradeConfig(slides=[Path()], model=model, mpp=mpp)
        card = read_card(model)
        return cls(config, card, grading_key(card, config), {})

    def load_answers(self) -> Self:
        self.answers.update(result_cache.known_answers(self.key))
        return self

    def config_for(self, entry: Entry) -> GradeConfig:
        return self.config.model_copy(update={"slides": (entry.listed.path,)})


class Worklist:
    """The slides of a folder or case table, with their answers and reviews.

    It opens in three steps, so that a window can show the list after the first. Making one lists
    the slides, `load` reads the reviews and answers, and `identify` ties them to the files.
    """

    def __init__(self, source: Path, grading: ChosenModel | None = None) -> None:
        self.source = source = source.absolute()
        if not source.exists():
            raise SlideError(f"{source} does not exist.")
        self.folder = source if source.is_dir() else source.parent
        cases = list_cases(source)
        self.notices = cases.notices
        self.store = ReviewStore(self.folder, is_read_later=True)
        self.grading = grading
        self.entries = [Entry(slide, missing=slide.problem) for slide in cases.slides]
        self._known_files: dict[str, tuple[str, str]] = {}
        self._graded: set[str] = set()

    def load(self) -> Self:
        """Read the stored reviews and answers."""
        self.store.refresh()
        if self.grading:
            self.grading.load_answers()
        names = [str(entry.listed.path) for entry in self.entries]
        self._known_files = result_cache.known_files(min(names), max(names))
        self._graded = result_cache.graded_fingerprints()
        return self

    def identify(self, entries: Iterable[Entry]) -> None:
        """Set the entries' fingerprints. Only a file that is new or has changed is read."""
        found = []
        for entry in entries:
            if entry.listed.problem:
                continue
            path = entry.listed.path
            try:
                state = stamp(path)
                if state != entry.stamp:
                    known_state, identity = self._known_files.get(str(path), ("", ""))
                    if state != known_state:
                        identity = fingerprint(path)
                        found.append((path, state, identity))
                    entry.checksum = checksum(path) if identity in self._graded else ""
                    entry.fingerprint, entry.stamp, entry.failure = identity, state, ""
                entry.missing = ""
            except OSError as error:
                entry.missing = f"Cannot open {path}: {error.strerror or error}."
        if found:
            result_cache.remember_files(found)

    def catch_up(self) -> None:
        """Copy to the folder the reviews of its slides that only this computer has."""
        self.store.catch_up({entry.fingerprint for entry in self.entries})

    def reviews(self, entry: Entry) -> Reviews:
        return self.store.of(entry.fingerprint)

    def answer(self, entry: Entry) -> Answer | None:
        """Return the model's answer with the reviewers' corrections, if there is one yet."""
        if self.grading is None or entry.fingerprint is None:
            return None
        return self.grading.answers.get(self.variant(entry))

    def variant(self, entry: Entry) -> result_cache.Variant:
        """Return the key of the slide's result: its content and its corrections."""
        return entry.checksum, self.reviews(entry).corrections_key

    def result(self, entry: Entry) -> SlideResult | None:
        """Return the slide's stored result, under the slide's present name and path."""
        if self.grading is None:
            return None
        key, which = self.grading.key, self.variant(entry)
        kept, corrections = result_cache.known_result(key, which), self.reviews(entry).corrections
        if kept is None and corrections:  # made on another computer, or under another model
            plain = result_cache.known_result(key, (which[0], ""))
            if plain and not needs_regrading(plain, corrections):
                kept = corrected(plain, corrections)
        path = entry.listed.path
        if kept is None:
            return None
        return replace(kept, path=path, slide=slide_name(path), checksum=entry.checksum)

    def take(self, entry: Entry, result: SlideResult, corrections: Corrections) -> None:
        """Enter a result from the present model in the list."""
        assert self.grading is not None
        self.identify([entry])
        with suppress(OSError):  # it has gone, and `identify` has said so
            entry.checksum = entry.checksum or checksum(entry.listed.path)
        if result.status == "failed":
            entry.failure = result.reason
        elif result.checksum != entry.checksum:
            entry.failure = "The file changed while it was being graded."
        else:
            self._graded.add(entry.fingerprint or "")
            which = result_cache.variant(entry.checksum, corrections)
            self.grading.answers[which] = Answer.given(result, self.grading.key)
