import html
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import MODEL, made_up
from pypdf import PdfReader

from napari_tsor import read_card
from napari_tsor.prostate.case_report import sections
from napari_tsor.prostate.case_report.write import ReportedSlide, report_names, write_case_report
from napari_tsor.prostate.cohorts.case_table import CaseSlide
from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.findings.conclusion import corrected
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.review.records import Decision, Review, Reviews
from napari_tsor.reports import pdf_text

pytestmark = pytest.mark.usefixtures("own_home")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case") / "[é] 1"
    cores = {"clear": ["0000", "0000"], "low": ["3333", "0000"], "mixed": ["0333", "4000"]}
    results = {name: made_up(folder / f"{name}.tiff", *some) for name, some in cores.items()}
    results["torn"] = made_up(folder / "torn.tiff", "0000", isup=4)
    results["refused"] = SlideResult("refused", folder / "r", "refused", "It is not H&E.", "m")
    return results


def slide(result, site="Left", block="", decided=None, **review):
    """`decided` is a grade group, or "accept"."""
    decision, answer = None, Answer.given(result)
    if decided is not None:
        grade = (
            answer.model_dump(include={"isup", "gleason"})
            if decided == "accept"
            else {"isup": decided}
        )
        decision = Decision(
            **grade, at=datetime.now(UTC), answer=answer, accepted=decided == "accept"
        )
    review = Review(**{"fingerprint": "f", "reviewer": "Ann", "decision": decision, **review})
    listed = CaseSlide(result.path, result.slide, "S1", site, block)
    return ReportedSlide(listed, result, Reviews((review,)))


def summary(*slides):
    """The reviewer's column, the model's, and the warnings."""
    section = sections.summary(slides)
    _, own, model = zip(*section.table[1:], strict=True)
    return own, model, " ".join(section.warnings)


def test_an_unreviewed_case_has_only_the_models_totals(results):
    own, model, warnings = summary(*(slide(results[name]) for name in ("clear", "low", "mixed")))
    assert model[:4] == ("3 of 3", "3 of 6", "Grade group 4 (4+4)", "Grade group 2 (3+4)")
    tumour_mm = sum(results[name].findings.totals.tumour_mm for name in ("low", "mixed"))
    assert model[4] == f"{tumour_mm:.1f} mm"
    assert own == ("0 of 3", "No grade", "No grade", "No grade", "–")
    assert warnings.startswith("NOT REVIEWED")


def test_accepting_everything_gives_the_models_totals(results):
    own, model, warnings = summary(*(slide(results[n], decided="accept") for n in ("low", "mixed")))
    assert own == model
    assert not warnings


def test_an_override_is_not_given_the_models_measurements(results):
    own, _, _ = summary(slide(results["clear"], decided=3), slide(results["low"], decided="accept"))
    assert own[1:3] == ("2 to 3 of 4", "Grade group 3")
    assert all(cell.startswith("Not derived") for cell in own[3:])
    own, model, _ = summary(slide(results["mixed"], decided=0))
    assert own[1:] == ("0 of 2", "No carcinoma detected", "No carcinoma detected", "–")
    assert model[1] == "2 of 2"


@pytest.mark.parametrize("name", ["refused", "torn", None])
def test_a_slide_without_a_grade_is_never_negative(results, name):
    other = slide(results[name]) if name else replace(slide(results["low"]), result=None)
    own, model, warnings = summary(slide(results["clear"], decided="accept"), other)
    for column in (own, model):
        assert column[1] == "0 of 2; incomplete, 1 of 2 slides"
        assert column[2] == column[3] == "No carcinoma detected; incomplete, 1 of 2 slides"
    assert f"INCOMPLETE. No grade for: {other.listed.name}." in warnings
    assert summary(other)[1] == ("0 of 1", "No grade", "No grade", "No grade", "–")


def test_an_acceptance_does_not_pass_to_another_answer(results):
    regraded = replace(slide(results["low"], decided="accept"), result=results["mixed"])
    own, _, warnings = summary(regraded)
    assert own[1:3] == ("1 to 2 of 2", "Grade group 1 (3+3)")
    assert "has changed since the review" in warnings


def test_a_reviewers_grade_counts_where_the_model_refused(results):
    own, _, _ = summary(slide(results["refused"], decided=5), slide(results["clear"], decided=0))
    assert own[1:3] == ("0 of 2; cores not counted on 1 slide (1 positive)", "Grade group 5")


def test_sections_and_copies_do_not_add_up(results):
    levels = [slide(results[name], block="A") for name in ("low", "mixed")]
    assert summary(*levels)[1][1:] == summary(levels[1])[1][1:]
    assert not sections.by_site(levels).warnings
    assert summary(slide(results["low"]), slide(results["low"], "Right"))[1][1] == "1 of 2"
    assert sections.by_site([slide(results["low"]), slide(results["mixed"])]).warnings


def test_sites_and_what_was_not_assessed(results):
    slides = [
        slide(results["clear"], "Left", features={"cribriform": False}),
        slide(results["mixed"], "Right", decided=3, features={"cribriform": True}),
        slide(results["low"], "right"),
    ]
    left, right = sections.by_site(slides).table[1:]
    assert left == ("Left", "1", "No grade", "No grade", "0 of 2", "No carcinoma detected")
    assert right[4:] == ("3 of 4", "Grade group 4 (4+4)")
    found = dict(sections.features(slides).table)
    assert found["Cribriform growth"] == "yes on mixed; no on 1 slide; not assessed on 1 slide"
    assert found["Perineural invasion"] == "not assessed"


def texts(files):
    page = files[0].read_text(encoding="utf-8")
    pdf = " ".join(page.extract_text() for page in PdfReader(files[1]).pages)
    return page, *(" ".join(text.split()) for text in (html.unescape(page), pdf))


def test_both_files_say_the_same_and_keep_text_as_text(results, tmp_path):
    note, who = '<img src="x"/> &amp; <b>Παπαδόπουλος {{ 1+1 }}', "Иванова Łącka"
    slides = [
        slide(results["mixed"], decided=3, note=note, reviewer=who),
        *(slide(results[name]) for name in ("torn", "refused")),
    ]
    files = write_case_report(tmp_path / "out [é]", "S1", slides, read_card(MODEL))
    page, *both = texts(files)
    for text in both:
        assert f"Note by {who}: {note}" in text
        assert "Grade group 3 (overridden)" in text
        assert "Unsettled: benign or grade group 4" in text
        assert "It is not H&E." in text
        assert "not a certified medical device" in text
        assert read_card(MODEL).describe_validation()[:30] in text
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/jpeg") for source in sources)
    assert len(sources) == sum(len(page.images) for page in PdfReader(files[1]).pages) == 4
    assert b"site-packages" not in files[1].read_bytes()


@pytest.mark.parametrize("replaced", [False, True])
def test_a_slide_that_has_gone_or_changed_gives_no_pictures(results, tmp_path, replaced):
    result = replace(results["low"], path=tmp_path / "low.tiff")
    if replaced:
        shutil.copy(results["clear"].path, result.path)
    page, _, pdf = texts(write_case_report(tmp_path, "S1", [slide(result)], None))
    assert "<img" not in page
    assert "There are no pictures" in pdf
    assert "Grade group 1 (3+3)" in pdf


def test_every_script_is_printed_or_spelt_out():
    def printed(text):
        return pdf_text.markup(text, pdf_text.REGULAR, 9, 400)

    assert "3+4" in printed("سرطان 3+4 البروستاتا")
    assert printed("אב ג") == "ג בא"
    assert printed("क\udcff") == "[U+0915][U+DCFF]"
    assert re.fullmatch('<font name=".+">の</font>', printed("の"))  # Matplotlib's STIX has it


@given(st.lists(st.text("aA./\\: é\udcff", max_size=3) | st.sampled_from(["CON", "é" * 300])))
def test_each_case_has_a_file_of_its_own(names):
    stems = report_names(names)
    assert len({stem.casefold() for stem in stems.values()}) == len(set(names))
    for stem in stems.values():
        assert re.fullmatch(r"(?!CON$)[^./\\: ][^/\\:]*", stem)
        assert len(stem.encode()) < 200


def test_a_correction_by_hand_is_not_credited_to_the_model(results):
    one = slide(results["low"])
    assert sections.summary([one]).table[0][2] == "Model's answer (unreviewed)"
    section = sections.summary([slide(corrected(one.result, Corrections(specimen="needle")))])
    assert section.table[0][2] == "Model's answer (with corrections by hand)"
