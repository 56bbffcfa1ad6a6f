import pytest

from napari_tsor.prostate.case_report.totals import CaseTotals, Count, ReportedSlide
from napari_tsor.prostate.cohorts.case_table import CaseSlide, by_block, read_cases
from napari_tsor.prostate.findings.answer import Grade

pytestmark = pytest.mark.usefixtures("own_home")


@pytest.mark.parametrize(
    ("header", "rows", "blocks"),
    [
        ("site,block", ["Left apex,1", "Left base,1", "Right apex,1"], [[0], [1], [2]]),
        ("site,block", ["Left apex,a1", "LEFT  APEX,A 1", "Left apex,A2"], [[0, 1], [2]]),
        ("site,block", ["Left,1", "Left,01", "Left,10"], [[0, 1], [2]]),
        ("site,block", ["Left,1.1", "Left,11", "Left,1-1"], [[0], [1], [2]]),
        ("site,block", ["Left,1", ",1", "Right,1", ",1"], [[0], [1], [2], [3]]),
        ("site,block", ["Left,1", ",1"], [[0], [1]]),
        ("site,block", ["Left,A", ",A", "Right,B", ",B"], [[0, 1], [2, 3]]),
        ("site,block", ["Left,", "Left,"], [[0], [1]]),
        ("site,block", ["Left / Mid,1", "Mid / Left,1", "Right,1"], [[0, 1], [2]]),
        ("block", ["1", "1.0", "\uff11", "1.1"], [[0, 1, 2], [3]]),
        ("block", ["A", "B", "a"], [[0, 2], [1]]),
        ("part,block", ["A,1", "B,1", "a,1"], [[0, 2], [1]]),
        ("Jar no.,site,block", ["1,Left,1", "2,Left,1", "2,,1"], [[0], [1, 2]]),
        ("Specimen,Cassette", ["A,1", "B,1"], [[0], [1]]),
        ("side,site,block", ["Left,Apex,1", "Right,Apex,1"], [[0], [1]]),
        ("specimen,jar,block", ["S1,A,1", "S1,B,1", "S1,A,1"], [[0, 2], [1]]),
    ],
)
def test_slides_share_a_block_only_where_the_table_says_so(tmp_path, header, rows, blocks):
    lines = [f"slide,case,{header}"]
    for number, row in enumerate(rows):
        (tmp_path / f"s{number}.svs").touch()
        lines.append(f"s{number}.svs,S-1,{row}")
    (tmp_path / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
    assert by_block(read_cases(tmp_path / "cases.csv").slides) == blocks


def test_four_sites_with_a_block_1_are_four_cores(tmp_path):
    grades = {"Left apex": 1, "Left base": 0, "Right apex": 4, "Right base": 2}
    slides = [
        ReportedSlide(CaseSlide(tmp_path / site, site, "S-1", site, "1"), None) for site in grades
    ]

    def one_core(slide):
        grade = Grade(isup=grades[slide.listed.site])
        return Count(grade, grade, 1, None)

    assert CaseTotals(slides, one_core).positive_cores == "3 of 4"
