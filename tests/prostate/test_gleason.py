import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_tsor.prostate.gleason import (
    GRADES,
    Gleason,
    grade_name,
    parse_gleason,
    parse_isup,
    possible_scores,
)

ISUP_2014 = [
    (3, 3, 1), (3, 4, 2), (4, 3, 3), (4, 4, 4), (3, 5, 4), (5, 3, 4),
    (4, 5, 5), (5, 4, 5), (5, 5, 5),
]  # fmt: skip


@pytest.mark.parametrize(("primary", "secondary", "isup"), [(0, 0, 0), *ISUP_2014])
def test_grade_group_of_each_score(primary, secondary, isup):
    assert Gleason(primary, secondary).isup == isup


def test_grade_names():
    assert [grade_name(isup) for isup in GRADES] == [
        "No carcinoma detected",
        *(f"Grade group {n}" for n in "12345"),
    ]


@given(
    st.sampled_from(ISUP_2014),
    st.sampled_from(
        [
            "{p}+{s}",
            "{p} + {s} = {t}",
            "{t} ({p}+{s})",
            "{t}={p}+{s}",
            "{p}+{s} ({t})",
            "Gleason {p}+{s}",
            "Gleason score: {t} ({p} + {s}).",
            "GS{p}+{s}",
            "={p}+{s}",
            "{p}/{s}",
            "{p}\uff0b{s}",
            "{p}+{s}={t} (GG{g})",
            "Gleason {p}+{s}, grade group {g}",
        ]
    ),
    st.sampled_from([str.upper, str.lower, " {} ".format]),
)
def test_scores_as_typed(score, form, style):
    p, s, g = score
    assert parse_gleason(style(form.format(p=p, s=s, t=p + s, g=g))) == Gleason(p, s)


@pytest.mark.parametrize("text", ["negative", "Benign", "0", "0.0", "No carcinoma detected"])
def test_benign(text):
    assert parse_gleason(text) == parse_gleason("0+0") == Gleason(0, 0)
    assert parse_isup(text) == 0


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("6", "3+3"),
        ("7", "3+4 4+3"),
        ("7a", "3+4"),
        ("7B", "4+3"),
        ("8.0", "3+5 4+4 5+3"),
        ("Gleason 9", "4+5 5+4"),
        ("10", "5+5"),
        ("7 (ISUP 3)", "4+3"),
    ],
)
def test_a_sum_leaves_these_scores_open(text, scores):
    assert sorted(map(str, possible_scores(text))) == scores.split()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("7", "could be 3.4 or 4.3"),
        ("3+4=8", "does not add up"),
        ("7b (3+4)", "does not add up"),
        ("3+4 (GG3)", "disagree"),
        ("2+3", "must be 3, 4 or 5"),
        ("3+0", "must be 3, 4 or 5"),
        *[(t, "not a Gleason") for t in ("4", "34", "3+36", "3-4", "3+4+5", "not benign", "")],
        *[(t, "date") for t in ("2024-03-04", "4-Mar", "03.04.2024", "3/4/24", "Apr-03", "45355")],
    ],
)
def test_scores_that_are_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse_gleason(text)


@pytest.mark.parametrize(
    "form", ["{n}", "{n}.0", "{n},0", "GG{n}", "ISUP {n}", "WHO/ISUP grade group: {r}", "{r}"]
)
def test_grade_groups_as_typed(form):
    for n, roman in enumerate(["I", "II", "III", "IV", "V"], 1):
        assert parse_isup(form.format(n=n, r=roman)) == n


def test_a_grade_group_with_its_score():
    assert parse_isup("GG2 (3+4=7)") == 2
    with pytest.raises(ValueError, match="disagree"):
        parse_isup("2 (4+3)")


@pytest.mark.parametrize("text", ["6", "-1", "2.5", "2,3", "2-3", "2?", "3 + 4", "VI", "ASAP", ""])
def test_grade_groups_that_are_refused(text):
    with pytest.raises(ValueError, match="is not a"):
        parse_isup(text)
