"""Tables laid out as cBioPortal, the GDC and REDCap export them, with made-up values."""

from uuid import UUID

import pytest

from napari_tsor.prostate.cohorts.case_table import read_cases
from napari_tsor.prostate.cohorts.cohort import load_cohort
from napari_tsor.prostate.config import LabelColumns

KEY = [UUID(int=number) for number in range(4)]
GDC_ROWS = f"""
{KEY[0]}|P1|a|Pattern 4|Pattern 3|'--|'--|Radiation Therapy, NOS
{KEY[0]}|P1|a|Pattern 4|Pattern 3|'--|'--|Pharmaceutical Therapy, NOS
{KEY[1]}|P2|b|'--|Not Reported|'--|'--|Radiation Therapy, NOS
{KEY[1]}|P2|b|Pattern 3|Pattern 3|Group 1|'--|Radiation Therapy, NOS"""
REDCAP_ROWS = """
P1|||61|2|||
P1|psa|1|||||
P1|slides|1|||a|3|2
P2|||70|2|||
P2|slides|1|||b|1|0"""
EXPORTS = {
    "cBioPortal": """#Patient Identifier|Sample Identifier|Gleason primary|Gleason secondary|Sum
#Who it is|What was taken|The commonest, by area|The next|Both
#STRING|STRING|NUMBER|NUMBER|NUMBER
#1|1|1|1|1
PATIENT_ID|SAMPLE_ID|GLEASON_PATTERN_PRIMARY|GLEASON_PATTERN_SECONDARY|GLEASON_SCORE
P1|a|4|3|7
P2|b|3|3|[Not Available]""",
    "GDC": "case_id|case_submitter_id|slide|primary_gleason_grade|secondary_gleason_grade|"
    "gleason_grade_group|gleason_grade_tertiary|treatment_type" + GDC_ROWS,
    "GDC with prefixes": "cases.case_id|cases.submitter_id|slides.submitter_id|"
    "diagnoses.primary_gleason_grade|diagnoses.secondary_gleason_grade|"
    "diagnoses.gleason_grade_group|diagnoses.submitter_id|treatments.treatment_type" + GDC_ROWS,
    "GDC sample sheet": f"""File ID|File Name|Case ID|Sample ID|Gleason
{KEY[2]}|a.svs|P1|P1-01|4+3
{KEY[3]}|b.svs|P2|P2-01|3+3""",
    "REDCap": "study_id|redcap_repeat_instrument|redcap_repeat_instance|age|intake_complete|"
    "slide_id|isup|isup_complete" + REDCAP_ROWS,
    "REDCap with labels": "Record ID|Repeat Instrument|Repeat Instance|Age|Complete?|"
    "Slide file name|ISUP grade group|Complete?" + REDCAP_ROWS,
    "REDCap with one form": "record_id|slide|isup|gleason_complete\nP1|a|3|0\nP2|b|1|0",
}


def write(folder, text, files=("a.svs", "b.svs")):
    for name in files:
        (folder / name).write_text(name)
    (folder / "export.tsv").write_text(text.replace("|", "\t"), encoding="utf-8")
    return folder / "export.tsv"


@pytest.mark.parametrize("kind", EXPORTS)
def test_an_export_is_a_label_table_and_a_case_table(tmp_path, kind):
    table = write(tmp_path, EXPORTS[kind])
    cohort = load_cohort(tmp_path, table)
    labels = [(one.name, one.patient, one.isup) for one in cohort.slides]
    assert (labels, cohort.left_out) == ([("a", "P1", 3), ("b", "P2", 1)], ())
    assert [(one.name, one.case) for one in read_cases(table).slides] == [("a", "P1"), ("b", "P2")]


def test_a_records_first_row_gives_its_slides_their_patient_split_and_case(tmp_path):
    text = """record_id|redcap_event_name|redcap_repeat_instrument|mrn|split|accession|slide|isup
1|first||M1|test|S-1||
1|first|slides||||a|2
1|second||||S-2||
1|second|slides||||b|0
1|second|slides|||||4"""
    table = write(tmp_path, text)
    cohort = load_cohort(tmp_path, table)
    assert [(one.patient, one.split) for one in cohort.slides] == [("M1", "test")] * 2
    assert "Row 6: it names no slide" in cohort.left_out[0].detail
    assert [one.case for one in read_cases(table).slides] == ["S-1", "S-2", "S-2"]


@pytest.mark.parametrize("slide", [None, "case_submitter_id"])
def test_a_tcga_patient_finds_the_slide_of_the_primary_tumour(tmp_path, slide):
    files = [
        f"TCGA-ZZ-000{n}-{sample}-00-DX1.{KEY[n]}.svs" for n, sample in enumerate(["01Z", "11A"])
    ]
    text = "case_submitter_id|gleason_grade_group\nTCGA-ZZ-0000|Group 2\nTCGA-ZZ-0001|Group 5"
    (one,) = load_cohort(tmp_path, write(tmp_path, text, files), LabelColumns(slide=slide)).slides
    assert (one.path.name, one.patient, one.isup) == (files[0], "TCGA-ZZ-0000", 2)
