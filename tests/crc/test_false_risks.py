"""Tables that would give a false risk, and the honest ones that resemble them."""

import numpy as np
import openpyxl
import pytest
from crc_support import STATUS, TIME, cohort, columns, config, study
from support import FIXTURES, read_rows

from napari_tsor import CrcPredictConfig, crc_predict, tables
from napari_tsor.crc.config import PatientCohortConfig, TablesConfig
from napari_tsor.crc.predict import apply_model
from napari_tsor.crc.table import cell_values, percentages
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.crc.table.preview import survey
from napari_tsor.errors import TableError

AREA, CD8 = "Vessel sum area", "CD8"


def cores(
    step=1, rows=3, share=1.0, signal=0.0, closes=False, patients=100, features=20, shuffled=True
):
    """A table with no patient column, and follow-up in steps of `step` months."""
    rng = np.random.default_rng(0)
    own = rng.normal(size=(patients, features))
    death = rng.exponential(84 * np.exp(-signal * own[:, 0]))
    last = 60 if closes else rng.uniform(66, 120, patients)
    counts = np.where(rng.random(patients) < share, rng.integers(1, 2 * rows, patients), 1)
    who = np.repeat(np.arange(patients), counts)
    if shuffled:
        who = rng.permutation(who)
    x = np.exp(2 + rng.normal(own[who], 0.3)).round(2)
    return {
        "Core": [f"{name:x}" for name in rng.integers(10**9, size=len(who))],
        TIME: (step * np.ceil(np.minimum(death, last) / step))[who].tolist(),
        STATUS: np.where(death < last, "Died of CRC", "Alive")[who].tolist(),
        **{f"marker {number}": values.tolist() for number, values in enumerate(x.T)},
    }


@pytest.mark.parametrize("share", [1, 0.15])
@pytest.mark.parametrize(("step", "closes"), [(0.03, False), (1, False), (12, False), (6, True)])
def test_hidden_repeats_are_refused(tmp_path, step, closes, share):
    with pytest.raises(TableError, match="seem to have several rows"):
        cohort(tmp_path, cores(step, share=share, closes=closes))


def test_repeats_in_successive_rows_are_found_among_two_features(tmp_path):
    with pytest.raises(TableError, match="seem to have several rows"):
        cohort(tmp_path, cores(12, features=2, shuffled=False))


@pytest.mark.parametrize("patient", ["", "Core"])
def test_naming_the_rows_does_not_hide_repeats(tmp_path, patient):
    with pytest.raises(TableError, match="seem to have several rows"):
        cohort(tmp_path, cores(), patient=patient)


@pytest.mark.parametrize("features", [1, 20])
@pytest.mark.parametrize(("step", "closes"), [(1, False), (12, False), (1, True), (6, True)])
def test_honest_ties_are_no_repeats_however_strong_the_signal(tmp_path, step, closes, features):
    table = cores(step, rows=1, signal=1.5, closes=closes, patients=300, features=features)
    table["marker 0"] = np.round(table["marker 0"]).tolist()
    table[TIME][table[STATUS].index("Died of CRC")] += 0.5
    assert len(cohort(tmp_path, table).ids) == 300


@pytest.mark.parametrize(
    ("lacking", "share", "entry"),
    [
        ("Alive", 1, ""),
        ("Alive", 0.5, "NA"),
        ("Alive", 1, 0),
        ("Alive", 1, -1),
        ("Alive", 1, 9999),
        ("Died of CRC", 0.5, ""),
    ],
)
def test_a_time_that_is_lacking_by_outcome_is_refused(tmp_path, lacking, share, entry):
    table = columns(patients=120)
    places = [place for place, status in enumerate(table[STATUS]) if status == lacking]
    for place in places[: int(share * len(places))]:
        table[TIME][place] = entry
    with pytest.raises(TableError, match="gives no time for"):
        cohort(tmp_path, table)


def test_times_lacking_at_random_are_left_out(tmp_path):
    table = columns(patients=120)
    table[TIME][:30] = ["", -999, 9999, 999, -1, -99] * 5
    assert [why for _, why in cohort(tmp_path, table).left_out] == ["has no follow-up time"] * 30


def test_an_outcome_filled_in_for_the_dead_alone_is_refused(tmp_path):
    table = columns()
    table[STATUS] = [status.replace("Alive", "") for status in table[STATUS]]
    with pytest.raises(TableError, match="is empty for"):
        cohort(tmp_path, table)


@pytest.mark.parametrize(
    ("real", "odd", "is_code"),
    [
        ((5, 60), [-1, -1, -2, -9, -9], True),
        ((0, 50), [-999, -1, -99, 9999, 999], True),
        ((-3, 3), [-99, -999.9, 99], True),
        ((1000, 50_000), [9999] * 4, True),
        ((5, 60), [-1000, -9997, -666] * 4, True),
        ((5, 60), [-2] * 6, True),
        ((0, 60), [99] * 6, True),
        ((-3.5, 3.5), [-9] * 6, True),
        ((0, 40), [99], False),
        ((0, 60), [-1, -2, -2, -2, -3, -5, -7, -9], False),
        ((-12, 12), [-9] * 4, False),
        ((-3, 3), [-1], False),
        ((0, 100), [99, 99, 99], False),
        ((100, 50_000), [99, 999, 9999], False),
        ((-1200, 300), [-999, -99, -1], False),
    ],
)
def test_codes_are_missing_and_measurements_are_not(tmp_path, real, odd, is_code):
    values = odd + np.random.default_rng(0).uniform(*real, 80 - len(odd)).round(2).tolist()
    found = cohort(tmp_path, columns() | {"Marker": values})
    expected = [np.nan] * len(odd) + values[len(odd) :] if is_code else values
    np.testing.assert_equal(found.x[:, -1], expected)
    assert any("Read as missing" in note for note in found.notes) == is_code


@pytest.mark.parametrize(
    ("header", "is_code"), [("delta buds", False), ("Tumour buds", True), ("Bud count", True)]
)
def test_minus_one_is_real_where_it_continues_a_column_of_changes(tmp_path, header, is_code):
    values = np.random.default_rng(0).poisson(2.5, 80) - 1.0
    found = cohort(tmp_path, columns() | {header: values.tolist()})
    assert values.min() == -1
    np.testing.assert_equal(found.x[:, -1], np.where(is_code & (values < 0), np.nan, values))


@pytest.mark.parametrize("header", ["Classification", "Category", "Marker", "CD8 call"])
def test_cells_with_no_class_count_in_a_single_table(tmp_path, header):
    table = {name: np.repeat(values, 10) for name, values in columns().items()}
    table[header] = np.tile(["CD8", "CD8", "CD4", *[""] * 7], 80)
    table["Sex"][:10] = ""
    found = cohort(tmp_path, table, features=[header, "Sex"])
    assert found.features[2:] == (f"{header}=cd4", f"{header}=cd8")
    assert found.x[:, 2:] == pytest.approx(np.tile([0.1, 0.2], (80, 1)))
    assert np.isnan(found.x[0, :2]).all()


@pytest.mark.parametrize("share_dead", [0.95, 0.7])
@pytest.mark.parametrize(
    ("time", "event"),
    [
        ("months to recurrence or last follow-up", STATUS),
        ("DFS months (last follow-up)", STATUS),
        ("months to last follow-up", "Recurrence"),
    ],
)
def test_a_time_to_recurrence_is_not_replaced_by_that_to_death(tmp_path, time, event, share_dead):
    table = columns()
    months, ends = np.array(table.pop(TIME)), np.array(table.pop(STATUS))
    died = (ends != "Alive") & (np.random.default_rng(0).random(80) < share_dead)
    table |= {time: months, event: ends, "months to death": np.where(died, months + 20, np.nan)}
    found = cohort(tmp_path, table, time=time, event=event)
    assert found.outcome.years == pytest.approx(months / 12)


@pytest.mark.parametrize("time", ["months to death", "months to last follow-up"])
def test_times_of_the_dead_and_the_living_are_joined_from_either(tmp_path, time):
    table = columns()
    months, died = np.array(table.pop(TIME)), np.array(table[STATUS]) != "Alive"
    table["months to death"] = np.where(died, months, np.nan)
    table["months to recurrence or last follow-up"] = months / 3
    table["months to last follow-up"] = np.where(died, months / 2, months)
    assert cohort(tmp_path, table, time=time).outcome.years == pytest.approx(months / 12)


@pytest.mark.parametrize("extra", [{}, {"redcap_event_name": ["baseline"] * 100}])
def test_a_hospital_number_ties_the_records_of_one_patient(tmp_path, extra):
    table, who = columns(), np.r_[:80, :20]
    del table["Patient"]
    records = {"record_id": np.arange(100) + 1, "MRN": who + 70000, **extra}
    records |= {name: np.array(values)[who] for name, values in table.items()}
    assert cohort(tmp_path, records).ids == [str(70000 + number) for number in range(80)]
    for blanked in (["withheld"] * 100, ["1", "2"] + [""] * 98):
        found = survey(
            PatientCohortConfig(table=config(tmp_path, records | {"MRN": blanked}).table)
        )
        assert found.roles["patient"] == "record_id"


def test_a_count_of_t_cells_is_not_taken_for_pt(tmp_path):
    table = columns() | {"Regulatory T": np.random.default_rng(0).integers(5, size=80)}
    depth = table.pop("pT")
    found = cohort(tmp_path, table)
    assert (found.roles["pt"], found.features[-1]) == (None, "Regulatory T")
    assert cohort(tmp_path, table | {"Primary T": depth}).roles["pt"] == "Primary T"


@pytest.mark.parametrize("streamed", [False, True])
def test_exports_drop_codes_and_count_cells_with_no_class(tmp_path, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(tables, "TOP_BYTES", 500)
    table, lines = columns(), ["Image,Classification,Area"]
    for number, patient in enumerate(table["Patient"]):
        classes = ["CD8"] * (number % 5) + [""] * (5 - number % 5)
        areas = (-999, -1, 99, 101, 100 + 3 * (number * 7 % 80))
        lines += [f"{patient}.tif,{kind},{area}" for kind, area in zip(classes, areas, strict=True)]
    (tmp_path / "cells.csv").write_text("\n".join(lines))
    found = cohort(tmp_path, table, measurements=tmp_path / "cells.csv", features=["Area", "Cl*"])
    assert found.x == pytest.approx(np.array([[100 + n * 7 % 80, n % 5 / 5] for n in range(80)]))


def as_workbook(path, rows):
    """As Excel stores them: 82% becomes 0.82, with a percent format."""
    book = openpyxl.Workbook()
    for r, row in enumerate(rows, 1):
        for c, value in enumerate(row, 1):
            cell = book.active.cell(r, c, value)
            if str(value).endswith("%"):
                cell.value, cell.number_format = float(value[:-1]) / 100, "0.0%"
    book.save(path)
    return path


def test_percentages_are_the_same_in_csv_and_xlsx(tmp_path):
    points = np.random.default_rng(0).uniform(2, 95, 80).round(1)
    table = columns() | {CD8: [f"{value}%" for value in points]}
    table[CD8][:2] = [float(points[0]), -999]
    asked = config(tmp_path, table)
    book = as_workbook(tmp_path / "t.xlsx", [list(table), *zip(*table.values(), strict=True)])
    points[1] = np.nan
    for path in (asked.table, book):
        found = load_cohort(asked.model_copy(update={"table": path}))
        assert found.x[:, -1] == pytest.approx(points / 100, nan_ok=True)


def test_a_number_that_may_be_a_share_or_a_percentage_is_not_guessed():
    values, strays = cell_values.numbers(["82%", "40%", "0.75", "0"], ".")
    assert values == pytest.approx([0.82, 0.4, np.nan, 0], nan_ok=True)
    assert strays.tolist() == [2]


@pytest.mark.parametrize("saved_as", ["csv", "xlsx"])
@pytest.mark.parametrize("name", ["crc-format-1-percentages", "crc-format-2"])
def test_stored_models_keep_their_reading_of_percentages_and_classes(tmp_path, name, saved_as):
    folder, table = FIXTURES / name, FIXTURES / name / "patients.csv"
    if saved_as == "xlsx":
        rows = [line.split(",") for line in table.read_text().splitlines()]
        table = as_workbook(tmp_path / "new.xlsx", rows)
    out, exports = tmp_path / "risks.csv", folder / "cells.csv"
    crc_predict(CrcPredictConfig(table=table, measurements=exports, model=folder, out=out))
    assert read_rows(out) == read_rows(folder / "expected.csv")


@pytest.mark.parametrize(
    ("share", "trained_up_to", "expected"),
    [(0.82, 95, 82), (0.005, 95, 0.5), (0.82, 0.95, 0.82), (0.005, 0.95, None)],
)
def test_a_percentage_takes_the_scale_of_an_older_model(share, trained_up_to, expected):
    (value,), is_sure = percentages.as_trained(
        np.array([share]), 0, trained_up_to, trained_up_to / 2
    )
    assert (value if is_sure else None) == expected


@pytest.mark.parametrize("from_workbook", [False, True])
@pytest.mark.parametrize("learned", [1, 100])
@pytest.mark.parametrize("largest", [0.04, 0.9, 3.5])
def test_skewed_percentages_keep_the_scale_of_an_older_model(largest, learned, from_workbook):
    shares = largest * np.linspace(0.01, 1, 50) ** 7
    trained = learned * shares
    found, is_sure = percentages.as_trained(
        shares, trained.min(), trained.max(), np.median(trained), from_workbook=from_workbook
    )
    assert is_sure
    assert found == pytest.approx(trained, abs=1e-9)


def test_an_older_model_from_a_workbook_reads_one_small_percentage_as_a_share():
    found = percentages.as_trained(np.array([0.004]), 0, 0.9, 0.008, from_workbook=True)
    assert found == (0.004, True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = columns(patients=120, features=4, signal=2)
    table[AREA] = (np.array(table[AREA]) ** 1.5).round(1).tolist()
    table[CD8] = [f"{rank / 1.3:.1f}%" for rank in np.argsort(np.argsort(table.pop("PDC count")))]
    return study(tmp_path_factory.mktemp("model"), table).model, table


def statuses(folder, model, rows, name, change):
    fitted, table = model
    new = {column: values[:rows] for column, values in table.items()}
    new[name] = [change(value) for value in new[name]]
    found = apply_model(fitted, TablesConfig(table=config(folder, new).table))
    return {patient.status for patient in found.patients}


@pytest.mark.parametrize(
    ("rows", "factor"), [(1, 1e-6), (1, 1e-3), (1, 1e6), (1, -1), (60, 0.1), (60, 10), (60, 0)]
)
def test_another_unit_is_never_assessed(tmp_path, model, rows, factor):
    assert statuses(tmp_path, model, rows, AREA, lambda area: area) == {"assessed"}
    assert statuses(tmp_path, model, rows, AREA, lambda area: area * factor) == {"review"}


def test_percentages_that_lost_their_sign_are_never_assessed(tmp_path, model):
    assert statuses(tmp_path, model, 120, CD8, lambda text: text[:-1]) == {"review"}


@pytest.mark.parametrize("code", [-1, -99, -999, 999999])
def test_a_code_among_a_new_patients_rows_is_not_averaged_in(tmp_path, model, code):
    fitted, table = model
    new = {name: values[:1] * 2 for name, values in table.items()}
    (clean,) = apply_model(fitted, TablesConfig(table=config(tmp_path, new).table)).patients
    new[AREA][1] = code
    assert apply_model(fitted, TablesConfig(table=config(tmp_path, new).table)).patients == [clean]
    assert statuses(tmp_path, model, 1, AREA, lambda _: code) == {"review"}


@pytest.mark.parametrize("prefixes", [("case_", "", ""), ("cases.", "demographic.", "diagnoses.")])
def test_an_export_of_the_gdc(tmp_path, prefixes):
    table, (case, person, diagnosis) = columns(), prefixes
    days = np.round(np.array(table[TIME]) * 365.25 / 12)
    died = np.array(table[STATUS]) != "Alive"
    export = {
        "case_id": [f"{number:08x}-uuid" for number in range(80)],
        f"{case}submitter_id": table["Patient"],
        f"{person}days_to_death": np.where(died, days.astype(str), "'--"),
        f"{person}vital_status": np.where(died, "Dead", "Alive"),
        f"{diagnosis}ajcc_clinical_t": ["T1"] * 80,
        f"{diagnosis}ajcc_pathologic_m": ["M0"] * 80,
        f"{diagnosis}ajcc_pathologic_stage": [f"Stage {stage}" for stage in table["Stage"]],
        f"{diagnosis}ajcc_pathologic_t": [pt[1:] for pt in table["pT"]],
        f"{diagnosis}days_to_last_follow_up": np.where(died, days // 2, days),
        AREA: table[AREA],
    }
    path = config(tmp_path, {name: np.repeat(own, 2) for name, own in export.items()}).table
    found = load_cohort(PatientCohortConfig(table=path, time_unit="days", event_value="Dead"))
    assert (found.ids, found.features) == (table["Patient"], (AREA,))
    assert found.outcome.years == pytest.approx(days / 365.25)
    assert found.clinical["pt"].tolist() == [int(pt[-1]) for pt in table["pT"]]
    assert found.roles["metastasis"].endswith("pathologic_m")


@pytest.mark.parametrize(
    ("patient", "pt", "others"),
    [
        ("record_id", "pt_stage", ["redcap_event_name", "redcap_repeat_instance", "if_complete"]),
        ("crc_key", "path_t", ["redcap_repeat_instance"]),
        ("Record ID", "pT", ["Event Name", "Repeat Instance", "Complete?"]),
        ("PATIENT_ID", "AJCC_TUMOR_PATHOLOGIC_PT", ["SAMPLE_COUNT"]),
        ("Patient ID", "American Joint Committee on Cancer Tumor Stage Code", ["Study ID"]),
    ],
)
def test_exports_of_redcap_and_cbioportal(tmp_path, patient, pt, others):
    table = columns()
    export = {patient: np.repeat(range(1, 81), 2)}
    export |= {name: np.arange(160) % 11 for name in others}
    for name, source in ((TIME, TIME), (STATUS, STATUS), (pt, "pT"), (AREA, AREA)):
        export[name] = np.repeat(table[source], 2)
    found = survey(
        PatientCohortConfig(table=config(tmp_path, export).table, event_value="Died of CRC")
    )
    roles = [found.roles[role] for role in ("patient", "event", "pt", "stage")]
    assert roles == [patient, STATUS, pt, None]
    assert [name for name, why in found.reasons.items() if not why] == [AREA]


@pytest.mark.parametrize(
    ("death", "contact"),
    [
        ("days_to_death.demographic", "days_to_last_follow_up.diagnoses"),
        ("Days from operation to death", "Days from operation to last follow-up"),
    ],
)
def test_the_dead_get_their_time_of_death_however_the_pair_is_headed(tmp_path, death, contact):
    table = columns()
    days, died = 30 * np.array(table.pop(TIME)), np.array(table[STATUS]) != "Alive"
    table |= {contact: np.where(died, days / 2, days), death: np.where(died, days, np.nan)}
    found = cohort(tmp_path, table, time=contact, time_unit="days")
    assert found.outcome.years * 365.25 == pytest.approx(days)


@pytest.mark.parametrize(
    "other", [{"Hospital no": [1, 2, 3, 4] * 20}, {"MRN": [""] * 6 + list(range(700, 774))}]
)
def test_a_site_code_or_a_number_with_gaps_does_not_displace_the_id(tmp_path, other):
    table = columns()
    found = cohort(tmp_path, {"Case ID": table.pop("Patient")} | other | table)
    assert (found.roles["patient"], len(found.ids)) == ("Case ID", 80)
