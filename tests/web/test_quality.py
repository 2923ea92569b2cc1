"""The laboratory head's work, and what it adds to signing and to the report."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browsers import MARKUP, fault_at, look, printed, visit
from tests.support.readings import SMALL, reviewed, signed, small_negatives


@pytest.fixture(autouse=True)
def _small(site):
    small_negatives(site)


def click(page, name):
    page.get_by_role("button", name=name).click()


def enter(place, values):
    for label, value in values.items():
        control = place.get_by_label(label)
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)


def test_a_count_by_eye_is_signed_and_the_report_says_where_it_came_from(site, page):
    scan_id = reviewed(site, "S-1")
    visit(page, site, f"scans/{scan_id}")
    click(page, "Sign off")
    expect(page.get_by_label("P. vivax")).to_be_hidden()
    page.get_by_text("Read by eye, other organisms").click()
    thin = page.get_by_role("group", name="Thin film")
    enter(thin, {"Parasites counted": "4", "Cells examined": "10000"})
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(fault_at(page, "Plasmodium").first).to_contain_text("say whether Plasmodium was seen")
    enter(thin, {"Plasmodium": "Seen"})
    enter(page, {"white cells per": "7,5"})
    page.keyboard.press("Enter")
    expect(fault_at(page, "white cells per")).to_contain_text("enter 100 or more")
    enter(page, {"white cells per": "7,500"})
    enter(page, {"Organism other than": MARKUP, "Rapid test": "Positive: another species"})
    page.get_by_label("P. vivax").check()
    page.get_by_label("pigment").check()
    look(page, "by-eye")
    page.get_by_role("button", name="Sign", exact=True).click()
    for text in ("0.04% (95%", "P. vivax", "The thin film, read by eye", MARKUP, "Malaria pigment"):
        expect(page.locator(".sheet")).to_contain_text(text)
    assert len(printed(page)) == 1

    first = site.get(f"/scans/{scan_id}/result")
    site.post(f"/scans/{scan_id}/correction", {"reason": "A comment"})
    visit(page, site, f"scans/{scan_id}")
    click(page, "Sign the correction")
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".sheet")).to_contain_text("Corrected")
    assert site.get(f"/scans/{scan_id}/result")["by_eye"] == first["by_eye"]


def test_two_people_read_apart_settle_and_sign(site, page, other):
    visit(page, site, "admin")
    enter(page, {"Second reader": "On positives", "laboratory's name": "North Parasitology"})
    click(page, "Save the settings")
    expect(page.locator("#toast")).to_contain_text("saved")
    scan_id = reviewed(site, "S-1", 0.1)
    cells = site.get(f"/scans/{scan_id}/review")["cells"]
    parasites = [cell["id"] for cell in cells if cell["decision"] == "confirmed"]
    visit(page, site, f"scans/{scan_id}", "reviewer", "ama")
    click(page, "Sign off")
    page.get_by_label("P. falciparum", exact=True).check()
    click(page, "Finish the first reading")
    expect(page.get_by_role("button", name="Take my reading back")).to_be_visible()

    visit(other, site, f"scans/{scan_id}", "reviewer", "kofi")
    expect(other.locator(".cell.open")).to_have_count(25)
    site.review(scan_id, lambda cell: cell["id"] in parasites[1:])
    visit(other, site, f"scans/{scan_id}", "reviewer", "kofi")
    click(other, "Sign off")
    expect(other.get_by_label("P. falciparum", exact=True)).not_to_be_checked()
    click(other, "Finish the second reading")

    expect(page.locator(".disputed figure")).to_have_text(
        [re.compile("amaParasitekofiNo parasite")]
    )
    expect(page.locator("tr.urgent")).to_contain_text(["Species"])
    look(page, "readers")
    enter(page, {f"Cell {parasites[0]} is": "Parasite", "How it was settled": "At the screen"})
    click(page, "Settle")
    click(other, "Sign off")
    other.get_by_role("button", name="Sign", exact=True).click()
    for text in ("ama and kofi, who differed", "P. falciparum", "North Parasitology"):
        expect(other.locator(".sheet")).to_contain_text(text)


def test_an_exported_case_opens_with_no_network(site, page, tmp_path):
    scan_id = reviewed(site, "S-1", 0.1)
    visit(page, site, f"scans/{scan_id}")
    click(page, "More…")
    with page.expect_download() as saved:
        click(page, "Export for an expert")
    saved.value.save_as(tmp_path / "case.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "case.html").as_uri())
    widths = page.locator("figure img").evaluate_all("all => all.map(img => img.naturalWidth)")
    assert widths == [192] * len(site.get(f"/scans/{scan_id}/review")["cells"])
    look(page, "case")


def test_a_failed_control_shows_and_asks_for_a_reason_on_a_page_that_was_open(site, page, other):
    visit(other, site, "quality")
    click(other, "Add a lot")
    enter(other, {"lot's name": "PF-1", "Lowest": "1.4", "Highest": "2.8"})
    click(other, "Add the lot")
    expect(other.get_by_role("cell", name="1.4% to 2.8% parasitemia")).to_be_visible()
    lot = {"control": "positive", "control_lot": "PF-1"}
    signed(site, "QC-1", 2, **lot)
    visit(page, site, f"scans/{reviewed(site, 'S-1')}")
    site.stored("QC-2", 0, false_rate=0, **lot, **SMALL)

    click(page, "Sign off")
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator("dialog")).to_contain_text("Fill this in")
    enter(page, {"despite the control": "Film checked by eye"})
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".sheet")).to_contain_text("The positive control QC-2 failed")
    other.reload()
    expect(other.locator("tbody .badge")).to_contain_text(["Failed", "Passed"])
    expect(other.locator(".chart rect")).to_have_count(1)
    look(other, "controls")
    other.get_by_role("link", name="Worklist").click()
    expect(other.get_by_role("row", name="QC-2")).to_contain_text("Failed")


def test_a_comparison_goes_from_a_spreadsheet_to_one_page_and_a_validation(site, page):
    percents = {"A": 0.5, "B": 2, "C": 8, "D": 3, "E": 0}
    for seed, (name, percent) in enumerate([*percents.items(), ("B", 2)]):
        signed(site, name, percent, seed=seed)
    visit(page, site, "quality/comparisons")
    click(page, "Begin a comparison")
    enter(page, {"Name": "January", "reference method": "Giemsa"})
    click(page, "Begin the comparison")
    rows = b"Specimen,Parasitemia %,Reader\nA,0.5\nB,2\nC,8\nD,1\n"
    page.get_by_label("spreadsheet").set_input_files(
        {"name": "bench.csv", "mimeType": "text/csv", "buffer": rows}
    )
    click(page, "Import the file")
    expect(page.locator("dialog")).to_contain_text("Columns not readReader")
    click(page, "Close")
    enter(page, {"Specimen": "E", "reference's result": "Not detected"})
    click(page, "Enter it")
    sheet = page.locator(".sheet")
    expect(sheet).to_contain_text("1: 1 agreed")
    expect(sheet).to_contain_text("The criteria are not met")
    expect(sheet).to_contain_text("100% (39.8% to 100%)")
    expect(sheet.locator(".chart :is(circle, rect)")).to_have_count(4)
    expect(sheet.locator("li")).to_have_text([re.compile(r"D: .* against 1%\. Count \+")])
    click(page, "Change the criteria")
    enter(page, {"Positives by": "4", "Negatives by": "1"})
    [begun] = site.get("/comparisons")
    plan = begun["plan"] | {"criteria": {"min_kappa": 0.7}}
    site.call("PUT", f"/comparisons/{begun['id']}/plan", plan)
    click(page, "Save the criteria")
    expect(fault_at(page, "kappa")).to_contain_text("Someone has changed this")
    click(page, "Save the criteria")
    expect(sheet).to_contain_text("≥ 0.7")
    expect(sheet).to_contain_text("The criteria are met")
    look(page, "comparison")
    assert len(printed(page)) == 1

    page.get_by_role("link", name="Validation").click()
    enter(page, {"comparison that it cites": "January", "What was compared": "Five slides"})
    click(page, "Record the validation")
    click(page, "Withdraw the validation")
    assert site.get("/instrument")["validation"]["comparison"]
    click(page, "Withdraw it")
    expect(page.locator("#top")).to_contain_text("Research use only")


def test_a_course_is_charted_printed_and_counted_in_its_month(site, page):
    patient = {"patient_id": "P-1", "patient_name": "Mensah, Ama", "birth_date": "1984-03-09"}
    reports = [
        signed(site, f"D{day}", percent, collected_at=at, seed=day, **patient)
        for day, percent in enumerate((3, 6, 0.5, 0))
        if (at := datetime.now(UTC) + timedelta(days=day - 4))
    ]
    visit(page, site, f"scans/{reports[1]['scan_id']}", "technician")
    sheet = page.locator(".sheet")
    for text in ("The parasitemia has risen", "Mensah, Ama", "9 Mar 1984"):
        expect(sheet).to_contain_text(text)
    expect(sheet.locator(".chart circle, .chart rect")).to_contain_text(["D0", "D1"])
    expect(page.get_by_text("Nobody is on record")).to_be_visible()
    click(page, "Record who was told")
    enter(page, {"Their name": "Dr Osei, ward 4"})
    click(page, "Record it")
    expect(sheet).to_contain_text(re.compile("Dr Osei, ward 4, .* by technician"))
    expect(page.get_by_text("Nobody is on record")).to_be_hidden()

    page.get_by_role("link", name="Course").click()
    expect(page.locator(".chart circle")).to_have_count(4)
    expect(page.locator("#page")).to_contain_text("Down 100% from the first figure")
    look(page, "course")
    visit(page, site, "quality/months", "technician")
    for title, count in {"Patients' slides": "4", "Severe": "2", "Someone was told": "1"}.items():
        expect(page.get_by_role("row", name=title).locator("td").last).to_have_text(count)
    look(page, "months")
