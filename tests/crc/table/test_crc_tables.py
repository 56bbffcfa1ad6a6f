import gzip

import numpy as np
import openpyxl
import pytest
from crc_support import STATUS, TIME, cohort, columns, config
from hypothesis import given
from hypothesis import strategies as st

from napari_tsor import tables
from napari_tsor.crc.config import PatientCohortConfig
from napari_tsor.crc.table import cell_values, clinical, feature_screen
from napari_tsor.crc.table.cell_exports import summarise
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.crc.table.preview import survey
from napari_tsor.errors import TableError
from napari_tsor.progress import ignore

FEATURE = "PDC count"


def repeated(table, times):
    return {name: [cell for cell in column for _ in range(times)] for name, column in table.items()}


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_as_any_country_writes_them(hundredths, marks):
    swap = str.maketrans(dict(zip(",.", marks, strict=True)))
    texts = [f"{value / 100:,.2f}".translate(swap) for value in hundredths]
    values, strays = cell_values.numbers(texts, cell_values.decimal_mark(texts))
    assert (values.tolist(), len(strays)) == ([value / 100 for value in hundredths], 0)


def test_missing_values_percentages_and_stray_text():
    values, strays = cell_values.numbers(["97,5 %", "#N/A", "", "<0,1", "NaN", "1_0", "3,243"], ",")
    assert values == pytest.approx([0.975, *[np.nan] * 5, 0.03243], nan_ok=True)
    assert strays.tolist() == [3, 5]


def test_negatives_as_spreadsheets_show_them():
    assert cell_values.numbers(["(1,204.5)", "2.5-", "3"], ".")[0].tolist() == [-1204.5, -2.5, 3]


def test_a_comma_that_could_mean_either_is_refused(tmp_path):
    table = {TIME: ["1,234", "20"], STATUS: ["Died of CRC", "Alive"], "a": [1, 2]}
    with pytest.raises(TableError, match=r'row 2: "1,234" under "Follow-up'):
        cohort(tmp_path, table)


@pytest.mark.parametrize("form", ["german", "excel", "gzip"])
def test_a_table_as_saved_is_the_clean_one(tmp_path, form):
    table = columns()
    asked = config(tmp_path, table)
    rows = [["Cohort, 2024"], [], ["Clinical", "", "", "Image"], [name.upper() for name in table]]
    rows += [*map(list, zip(*table.values(), strict=True)), [], ["Mean", 61.5]]
    rows[4][2] = f" {rows[4][2].upper()}"
    path = tmp_path / "saved"
    if form == "excel":
        book = openpyxl.Workbook()
        for row in (["Column", "Meaning"], ["pT", "depth"]):
            book.active.append(row)
        data = book.create_sheet("Data")
        for row in rows:
            data.append(row)
        book.save(path)
    elif form == "german":
        path.write_text("\r\n".join(";".join(map(str, row)).replace(".", ",") for row in rows))
    else:
        path.write_bytes(
            gzip.compress("\n".join("\t".join(map(str, row)) for row in rows).encode())
        )
    clean, saved = load_cohort(asked), load_cohort(asked.model_copy(update={"table": path}))
    assert saved.ids == clean.ids
    np.testing.assert_equal(
        (saved.x, vars(saved.outcome), saved.clinical),
        (clean.x, vars(clean.outcome), clean.clinical),
    )


def test_the_preview_proposes_columns_but_never_the_event_value(tmp_path):
    found = survey(PatientCohortConfig(table=config(tmp_path, columns()).table))
    assert list(found.roles.values()) == [
        TIME,
        STATUS,
        "Patient",
        "Stage",
        "pT",
        "Differentiation",
        None,
        None,
        None,
    ]
    assert (found.time_unit, sum(found.values.values())) == ("months", 80)
    assert found.problem == 'Say which value of "Status" means the event.'
    assert not found.counts


def test_a_third_outcome_has_to_be_explained(tmp_path):
    table = columns()
    table[STATUS][:3] = ["Died, other", "lost", "NA"]
    with pytest.raises(TableError, match=r'also says "Died, other", "lost", "Alive"'):
        cohort(tmp_path, table)
    found = cohort(tmp_path, table, competing_value="died, other", censored_value="alive")
    assert found.outcome.status[0] == 2
    assert found.left_out == [(f"SIMULATED-00{n}", "has an unknown outcome") for n in (2, 3)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"event_value": "Dead"}, 'never says "Dead"'),
        ({"time": "Followup (month)"}, 'Did you mean "Follow-up'),
        ({"time": "Sex"}, "not a length of time"),
        ({"time_unit": "years"}, "Check the unit"),
        ({"features": "CD8*"}, 'no column "CD8'),
        ({"features": TIME}, "cannot be a feature"),
        ({"features": "Ag*"}, '"Age" is clinical'),
        ({"stage": "Sex"}, '"Sex" gives no Stage'),
        ({"adjust": STATUS}, "cannot be adjusted"),
        ({"competing_value": "Died of CRC"}, "two meanings"),
    ],
)
def test_errors_name_their_cause(tmp_path, settings, message):
    with pytest.raises(TableError, match=message):
        cohort(tmp_path, columns(), **settings)


def test_who_is_left_out_and_why(tmp_path):
    table = columns() | {"Neoadjuvant therapy": ["no"] * 80}
    table[TIME][:5] = [0, -3, 0.1, 0.1, "NA"]
    table[STATUS][2:4] = ["Died of CRC", "Alive"]
    table["Neoadjuvant therapy"][5] = "Yes"
    table["Patient"][6] = ""
    for name in list(table)[8:16]:
        table[name][7], table[name][9] = "", table[name][8]
    assert [(who[-3:], why) for who, why in cohort(tmp_path, table).left_out] == [
        ("w 8", "names no patient"),
        ("001", "has a time of zero or less"),
        ("002", "has a time of zero or less"),
        ("003", "had the event or died within 5 days"),
        ("005", "has no follow-up time"),
        ("006", "was treated before surgery"),
        ("008", "lacks most of the features"),
        ("010", "is a copy of another patient"),
    ]


def test_a_reversed_event_is_doubted(tmp_path):
    assert not cohort(tmp_path, columns()).warnings
    assert "followed longer" in cohort(tmp_path, columns(), event_value="Alive").warnings[0]


def test_identifiers_and_giveaways_stay_out_whatever_they_are_called(tmp_path):
    table, rng = columns(), np.random.default_rng(0)
    features = list(table)[8:]
    years, died = np.array(table[TIME]) / 12, np.array(table[STATUS]) != "Alive"
    leaks = {
        "a": died * 1,
        "b": (years * 365).round(),
        "c": np.where(died, rng.random(80), np.nan),
        "d": np.where(died, rng.random(80), 0),
        "e": np.where(died, years + rng.random(80), years),
        "f": died + rng.random(80) / 2,
        "RecurrenceFreeDays": rng.random(80),
    }
    others = {
        "g": rng.permutation(80) + 1000,
        "mean_CellID": rng.random(80),
        "RiskScore": rng.random(80),
        "Centroid X µm": rng.random(80),
    }
    honest = {
        name: rng.random(80)
        for name in ("Number of PDCs", "Ki67 index", "CD8 H-score", "Cell death area")
    }
    table |= {name: values.tolist() for name, values in (leaks | others | honest).items()}
    for patterns in ((), "*"):
        found = cohort(tmp_path, table, features=patterns)
        assert list(found.features) == features + list(honest)
    assert {found.not_features[name] for name in leaks} == {feature_screen.LEAKS}
    named = cohort(tmp_path, table, features=["pdc*", "b", "Sex", "age"])
    assert {"Age", "Sex=f", "b", FEATURE} <= set(named.features)
    assert 'You added "b"' in named.warnings[0]


@pytest.mark.parametrize("header", ["Patient", "Who"])
def test_rows_of_one_patient_become_one(tmp_path, header):
    table = columns()
    fields = repeated(table, 3)
    fields[FEATURE] = (np.array(fields[FEATURE]) + np.tile([-1, 0, 1], 80)).tolist()
    fields = {"Sample ID": [f"S{n}" for n in range(240)], header: fields.pop("Patient"), **fields}
    found = cohort(tmp_path, fields)
    assert found.ids == table["Patient"]
    assert found.x == pytest.approx(cohort(tmp_path, table).x)


def test_rows_that_disagree_are_left_out(tmp_path):
    fields = repeated(columns(), 2)
    fields[TIME][0] += 1
    assert cohort(tmp_path, fields).left_out == [
        ("SIMULATED-001", "has rows that disagree on the outcome")
    ]


def test_fields_under_names_of_their_own_are_refused(tmp_path):
    fields = repeated(columns(), 3) | {"Patient": [f"field {n}" for n in range(240)]}
    fields[FEATURE] = np.random.default_rng(0).random(240).tolist()
    with pytest.raises(TableError, match="seem to have several rows"):
        cohort(tmp_path, fields)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_cells_are_summarised_and_joined(tmp_path, monkeypatch, streamed, encoding):
    if streamed:
        monkeypatch.setattr(tables, "TOP_BYTES", 3000)
    table, rng = dict(list(columns().items())[:8]), np.random.default_rng(0)
    table["Patient"] = [f"P{n}" for n in range(1, 81)]
    areas, is_tumour = rng.uniform(10, 90, (79, 6)).round(2), rng.random((79, 6)) < 0.5
    lines = ["Export", "", "Image\tObject ID\tClassification\tCentroid X µm\tArea µm²\tShare"]
    for (p, c), area in np.ndenumerate(areas):
        kind, text = "Tumor" if is_tumour[p, c] else "Stroma", str(area).replace(".", ",")
        lines.append(f"p{p + 1}_field{c % 2}.tif\t{c}\t{kind}\t{c}\t{text}\t{text} %")
    lines += ["p1_field0.tif\t7\t\t1\t#N/A\t#N/A", "P800_1.tif\t1\tTumor\t1\t5\t5 %"]
    (tmp_path / "cells.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode(encoding)))
    found = cohort(tmp_path, table, measurements=tmp_path)
    assert found.features == ("Area µm²", "Share", "Classification=stroma", "Classification=tumor")
    expected = np.mean([areas, areas / 100, ~is_tumour, is_tumour], axis=2)
    expected[2:, 0] *= 6 / 7  # the first patient has a seventh cell, with no class
    assert pytest.approx(expected) == found.x.T
    assert found.left_out == [("P80", "has no measurements")]
    assert '"P800_1.tif" belong to no patient' in found.notes[1]


def test_exports_of_strangers_are_refused(tmp_path):
    (tmp_path / "cells.txt").write_text("Image,Area\nslide_7.tif,3\n")
    with pytest.raises(TableError, match=r'The exports name "slide_7\.tif"'):
        cohort(tmp_path, columns(), measurements=tmp_path / "cells.txt")


@pytest.mark.parametrize(
    ("read", "ranks"),
    [
        (clinical.stage, {"stage iiic": 3, "IIA": 2, "4.0": 4, "Stage 2b": 2, "x": np.nan}),
        (clinical.pt, {"t4a": 4, "ypT3 N0 cM0": 3, "2": 2, "Tis": 0, "TX": np.nan}),
        (
            clinical.differentiation,
            {"G3": 3, "Moderate to poor": 3, "well": 1, "low grade": 2, "high": np.nan},
        ),
    ],
)
def test_clinical_factors_as_written(read, ranks):
    assert {text: read(text) for text in ranks} == pytest.approx(ranks, nan_ok=True)


def test_the_traps_of_the_real_tables(real_data):
    def load(name, time, unit, event, value):
        settings = {"time": time, "time_unit": unit, "event": event, "event_value": value}
        return load_cohort(PatientCohortConfig(table=real_data / "crc" / name, **settings))

    orion = load("orion_if.csv", "PFSDays", "days", "PFSCensor", 0)
    assert (orion.outcome.known_at(2).sum(), orion.warnings) == (34, [])
    assert {name.split("_")[0] for name in orion.features} == {"mean", "norm", "entropy"}
    assert not {"mean_CellID", "mean_Xt", "mean_frame"} & set(orion.features)
    assert np.sum(orion.clinical["stage"] == 4) == 12
    assert "did not have it" in load("orion_if.csv", "PFSDays", "days", "PFSCensor", 1).warnings[0]
    tcga = load("tcga_tissue_classes.xlsx", "days_to_event", "days", "vital_status", 1)
    assert [why for _, why in tcga.left_out] == ["has a time of zero or less"] * 19
    assert set(tcga.clinical["pt"]) >= {1, 2, 3, 4}
    assert tcga.features[9:] == ("percent_stromal_cells",)
    wpbc = load("wpbc.csv", "time", "months", "status", "r")
    assert (len(wpbc.ids), len(wpbc.features), wpbc.outcome.event.sum()) == (198, 30, 47)


def test_real_exports(real_data):
    def means(name, patient):
        return summarise(
            [real_data / "crc/exports" / name], None, [patient], real_data, ignore
        ).means

    points, commas = (
        means(f"FIHC4__0929309_HP_IM3_2{kind}_cell_seg_data.txt", "0929309")
        for kind in ("", "_comma")
    )
    assert 0.5 < points["Confidence"][0] < 1
    assert sum(share[0] for name, share in points.items() if "Phenotype=" in name) == pytest.approx(
        1
    )
    np.testing.assert_equal(list(points.values()), list(commas.values()))
    assert means("tiny_halo.csv.gz", "tiny")["Dye 1 Nucleus Intensity"][0] > 1
