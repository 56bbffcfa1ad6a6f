import csv

import pytest

from napari_tsor.prostate.case_report.export import export_worklist
from napari_tsor.prostate.case_report.sections import summary
from napari_tsor.prostate.case_report.totals import CaseTotals, Count, ReportedSlide
from napari_tsor.prostate.cohorts.case_table import CaseSlide, by_block, read_cases
from napari_tsor.prostate.config import ExportConfig
from napari_tsor.prostate.findings.answer import Grade

pytestmark = pytest.mark.usefixtures("own_home")
SITE_HEADERS = (
    "Specimen site", "Site of biopsy", "Site name", "Specimen location", "Part description",
    "Region", "Zone", "Sextant", "Core",
)  # fmt: skip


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
        *((f"{header},block", ["a,1", "b,1", "a,1"], [[0, 2], [1]]) for header in SITE_HEADERS),
        ("Entnahmeort,block", ["Apex links,1", "Apex rechts,1"], [[0], [1]]),
        ("From,block", ["LA,1", "RB,1", "LA,1"], [[0, 2], [1]]),
        ("site,Seite,block", ["Apex,L,1", "Apex,R,1"], [[0], [1]]),
        ("site,zone,block", ["Left,PZ,1", "Left,TZ,1"], [[0], [1]]),
        ("site,zone,block", ["Left,PZ,1", "Left,,1"], [[0, 1]]),
        ("site,Pathologist,block", ["Left,LM,1", "Left,RB,1"], [[0, 1]]),
        ("Cut,block", ["L1,1", "L2,1"], [[0, 1]]),
        ("Level,Stain,Comment,block", ["1,HE,left edge,1", "2,PIN4,right edge,1"], [[0, 1]]),
        ("block,cassette label", ["A1,S1-A1", "A2,S1-A2", "A1,S1-A1"], [[0, 2], [1]]),
    ],
)
def test_slides_share_a_block_only_where_the_table_says_so(tmp_path, header, rows, blocks):
    assert by_block(cases(tmp_path, header, rows).slides) == blocks


def cases(tmp_path, header, rows):
    lines = [f"slide,case,{header}"]
    for number, row in enumerate(rows):
        (tmp_path / f"s{number}.svs").touch()
        lines.append(f"s{number}.svs,S-1,{row}")
    (tmp_path / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
    return read_cases(tmp_path / "cases.csv")


def test_rows_that_differ_in_an_unknown_column_are_not_merged_in_silence(tmp_path):
    found = cases(tmp_path, "Probe,Level,Age,block", ["A,1,70,1", "B,2,70,1"])
    (notice,) = found.notices
    assert notice.endswith('1 ("Probe").')
    slides = [ReportedSlide(listed, None) for listed in found.slides]
    assert 'differ under "Probe" in' in summary(slides).warnings[-1]


def test_a_site_has_the_blocks_of_its_case(tmp_path):
    found = cases(tmp_path, "site,block", ["Left,1", ",1", "Right,1", ",1"])
    slides = [ReportedSlide(listed, None) for listed in found.slides]
    count = Count(Grade(isup=1), Grade(isup=1), 1, None)
    assert CaseTotals(slides, lambda slide: count, site="").positive_cores == "2 of 2"


def test_four_sites_with_a_block_1_are_four_cores(tmp_path):
    grades = {"Left apex": 1, "Left base": 0, "Right apex": 4, "Right base": 2}
    slides = [
        ReportedSlide(CaseSlide(tmp_path / site, site, "S-1", site, "1"), None) for site in grades
    ]

    def one_core(slide):
        grade = Grade(isup=grades[slide.listed.site])
        return Count(grade, grade, 1, None)

    assert CaseTotals(slides, one_core).positive_cores == "3 of 4"


def test_the_export_gives_each_slides_part(tmp_path):
    cases(tmp_path, "jar,block", ["A,1", "B,1"])
    out = tmp_path / "out"
    export_worklist(ExportConfig(source=tmp_path / "cases.csv", out=out, parts=["results"]))
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["part"] for row in csv.DictReader(file)] == ["A", "B"]
