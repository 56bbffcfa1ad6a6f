"""Gleason scores and ISUP grade groups, and the ways in which labs type them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

GRADES = range(6)
"""The grades of a slide: 0 is benign, and 1 to 5 are the ISUP grade groups."""

PATTERNS = (0, 3, 4, 5)
"""The classes of a patch; 0 is benign."""

_ISUP_OF_PATTERNS = {
    (0, 0): 0,
    (3, 3): 1,
    (3, 4): 2,
    (4, 3): 3,
    (4, 4): 4, (3, 5): 4, (5, 3): 4,
    (4, 5): 5, (5, 4): 5, (5, 5): 5,
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Gleason:
    """A score of two patterns from 3 to 5. A benign slide has 0+0."""

    primary: int
    secondary: int

    def __post_init__(self) -> None:
        if (self.primary, self.secondary) not in _ISUP_OF_PATTERNS:
            raise ValueError("is not a score in use; each pattern must be 3, 4 or 5")

    @property
    def isup(self) -> int:
        return _ISUP_OF_PATTERNS[self.primary, self.secondary]

    def __str__(self) -> str:
        return f"{self.primary}+{self.secondary}"


BENIGN = Gleason(0, 0)
SCORES = frozenset(Gleason(*patterns) for patterns in _ISUP_OF_PATTERNS)

_BENIGN_WORDS = re.compile(
    r"benigne?|neg(ative?)?|normal|non[- ]?cancer(ous)?"
    r"|(no( evidence of)?|negative for) (cancer|carcinoma|tumou?r|malignancy)( detected| seen)?"
)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ t].*)?|[3-5]\d{4}"
    r"|(\d\d?[-/. ]+)?(mar|mär|mrz|apr|avr|abr|may|mai|mag|jan|feb)[a-z]*([-/. ]+\d+)?"
)
_ROMAN = ("0", "i", "ii", "iii", "iv", "v")
_GROUP_WORDS = r"(?:(?:who|isup|gleason grade group|grade? ?group|group|gg|grade?)[-_/:=. ]*)"
_GROUP_NUMBER = r"(?P<group>0?[0-5]|iii|ii|iv|i|v)"
_GROUP_FIRST = re.compile(rf"{_GROUP_WORDS}*{_GROUP_NUMBER}(?:[,; ]*[(,; ](?P<score>.*\+.*))?")
_GROUP_LAST = re.compile(
    rf"(?P<score>.+?)[,;( ]+(?=who|isup|grade ?group|gg){_GROUP_WORDS}+{_GROUP_NUMBER}\)?"
)
_SCORE_WORDS = re.compile(r"gleason|score|sum|grade|gs|[:() ]|^=")
_TOTAL = r"(?:0|[6-9]|10|7a|7b)"
_SCORE = re.compile(rf"(?:({_TOTAL})=?)?(\d)[+/](\d)(?:=?({_TOTAL})|=(\d+))?")


def grade_name(isup: int) -> str:
    """Return the grade as it reads on screen and in reports."""
    return f"Grade group {isup}" if isup else "No carcinoma detected"


def pattern_name(pattern: int) -> str:
    """Return the pattern as it reads on screen and in reports."""
    return f"Pattern {pattern}" if pattern else "Benign"


# The errors of these parsers complete a sentence that begins with the cell's text.


@lru_cache(maxsize=1024)
def parse_isup(text: str) -> int:
    """Read a grade group, such as "2", "GG2", "Grade group II" or "benign"."""
    cell = _plain(text)
    if _BENIGN_WORDS.fullmatch(cell):
        return 0
    if match := _GROUP_FIRST.fullmatch(cell):
        if match["score"]:
            _within_group(_scores(match["score"]), _group(match))
        return _group(match)
    raise ValueError("is not a grade group; write a number from 0 (benign) to 5")


def parse_gleason(text: str) -> Gleason:
    """Read a score, such as "3+4", "7 (3+4)" or "negative"."""
    scores = sorted(possible_scores(text), key=str)
    if len(scores) > 1:
        raise ValueError(f"could be {' or '.join(map(str, scores))}; write both patterns")
    return scores[0]


@lru_cache(maxsize=1024)
def possible_scores(text: str) -> frozenset[Gleason]:
    """Return every score that a cell can mean: one for "3+4", two for a bare "7"."""
    cell = _plain(text)
    if match := _GROUP_LAST.fullmatch(cell):
        return _within_group(_scores(match["score"]), _group(match))
    return _scores(cell)


def _plain(text: str) -> str:
    cell = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if len(cell) > 80:
        raise ValueError("is too long for a grade; keep remarks in a column of their own")
    if _DATE.fullmatch(cell):
        raise ValueError(
            "is a date, probably made by Excel from what was typed; "
            "format the column as Text and type the grade again"
        )
    return re.sub(r"^(\d+)([.,]0+)?(e\+?0+)?$", r"\1", cell).rstrip(".")


def _group(match: re.Match[str]) -> int:
    number = match["group"]
    return int(number) if number.isdigit() else _ROMAN.index(number)


def _within_group(scores: frozenset[Gleason], isup: int) -> frozenset[Gleason]:
    if fitting := frozenset(score for score in scores if score.isup == isup):
        return fitting
    raise ValueError("gives a score and a grade group that disagree; correct one of them")


def _scores(cell: str) -> frozenset[Gleason]:
    if _BENIGN_WORDS.fullmatch(cell):
        return frozenset([BENIGN])
    bare = _SCORE_WORDS.sub("", cell)
    if re.fullmatch(_TOTAL, bare):
        return _with_total(bare)
    match = _SCORE.fullmatch(bare)
    # Digits run together, as in "3+36", are a slip and not a sum.
    if not match or re.search(r"\d\d", cell.replace("10", "")):
        raise ValueError('is not a Gleason score; write two patterns, such as 3+4, or "benign"')
    score = Gleason(int(match[2]), int(match[3]))
    if any(total and score not in _with_total(total) for total in match.group(1, 4, 5)):
        raise ValueError("does not add up; correct the patterns or their sum")
    return frozenset([score])


def _with_total(total: str) -> frozenset[Gleason]:
    if total in ("7a", "7b"):
        return frozenset([Gleason(3, 4) if total == "7a" else Gleason(4, 3)])
    return frozenset(score for score in SCORES if score.primary + score.secondary == int(total))
