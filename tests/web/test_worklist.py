"""Orders: what is typed reaches the right specimen, and every scan can be found."""

import re

from playwright.sync_api import expect

from tests.support.browsers import PHONE, fault_at, look, scan_barcode, type_in, visit


def enter(page, number, **details):
    page.get_by_role("link", name="Worklist").click()
    expect(page.get_by_label("Specimen number")).to_be_focused()
    if details:
        page.get_by_text("Patient and options").click()
    for label, value in details.items():
        page.get_by_label(label).first.fill(value)
    page.get_by_label("Specimen number").fill(number)
    page.get_by_role("button", name="Continue").dblclick()


def test_what_is_typed_reaches_the_order_that_stands(page, site):
    order = site.post("/scans", {"specimen_id": "LIS-1", "order_number": "ORD-7", "colour": False})
    visit(page, site)
    enter(page, "ord-7", identifier="P-1")
    expect(page.locator(".heading")).to_contain_text("P-1")
    [scan] = site.get("/scans")["items"]
    assert (scan["id"], scan["order"]["colour"]) == (order["id"], False)
    enter(page, "lis-1", identifier="P-2")
    expect(page.locator("form > .problem")).to_contain_text("patient")
    expect(page.get_by_label("Patient identifier")).to_have_value("P-2")

    page.reload()
    page.get_by_role("heading", name="Worklist").wait_for(state="attached")
    page.get_by_role("button", name="Export results").focus()
    scan_barcode(page, "27-9")
    expect(page.locator(".heading")).to_contain_text("No patient is given")
    page.get_by_role("button", name="Change the order").click()
    page.get_by_label("Patient's name").fill("Müller, Jörg")
    page.get_by_label("Red cells per").fill("4.5")
    page.keyboard.press("Enter")
    expect(page.locator(".field .problem")).to_have_text("Enter 200,000 or more.")
    look(page, "order")
    page.get_by_label("Red cells per").fill("4,500,000")
    page.get_by_label("Date of birth").fill("0084-03-09")
    page.keyboard.press("Enter")
    expect(fault_at(page, "Date of birth")).to_contain_text("1900")
    page.get_by_label("Date of birth").fill("1984-03-09")
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text("Müller, Jörg")

    scan_barcode(page, "27-8")
    expect(page.get_by_text("not this order's specimen")).to_be_visible()
    scan_barcode(page, "27-9")
    expect(page.locator(".heading")).to_contain_text("Scanning")
    enter(page, "LIS-1")
    expect(page.locator(".notice").get_by_role("link", name="27-9")).to_be_visible()
    assert len(site.get("/scans")["items"]) == 2


def test_a_scanned_specimen_loses_no_typed_detail_and_gets_no_other_patient(page, site):
    scan = site.stored("S-1", red_cells=2000, fields=1, patient_id="P-1")
    visit(page, site)
    enter(page, "s-1", identifier="P-2")
    page.get_by_role("button", name="Scan it again").click()
    expect(page.locator("#toast")).to_contain_text("patient")
    look(page, "scanned-already")
    page.get_by_role("button", name="Dismiss").click()
    page.get_by_role("button", name="Add these details to it").click()
    expect(page.locator("dialog").get_by_label("Patient identifier")).to_have_value("P-2")
    page.get_by_role("button", name="Save the order").click()
    expect(page.locator(".heading")).to_contain_text("P-2")
    assert [item["id"] for item in site.get("/scans")["items"]] == [scan]


def test_an_order_is_not_changed_under_a_patient_that_was_not_seen(page, other, site):
    scan = site.post("/scans", {"specimen_id": "S-1", "patient_id": "P-1"})["id"]
    for person, name in ((page, "ann"), (other, "bea")):
        visit(person, site, f"scans/{scan}", "technician", name)
        person.get_by_role("button", name="Change the order").click()
    other.get_by_label("Patient identifier").fill("P-2")
    other.get_by_role("button", name="Save the order").click()
    expect(other.locator(".heading")).to_contain_text("P-2")
    page.get_by_label("Patient's name").fill("Mensah, Ama")
    page.get_by_role("button", name="Save the order").click()
    expect(fault_at(page, "Patient identifier")).to_contain_text("Someone has changed this")
    expect(page.get_by_label("Patient identifier")).to_have_value("P-2")
    assert site.get(f"/scans/{scan}")["order"]["patient_name"] is None


def test_a_barcode_leaves_the_field_that_has_the_keyboard_as_it_was(page, site):
    def order(*steps):
        page.get_by_role("link", name="Worklist").click()
        page.get_by_text("Patient and options").click()
        for label, send, text in steps:
            page.get_by_label(label).focus()
            send(page, text)
        expect(page.get_by_role("heading", name=text)).to_be_visible()
        found = site.get("/scans")["items"][0]["order"]
        return found["patient_id"], found["patient_name"], found["rbc_per_ul"]

    visit(page, site, "worklist")
    wristband, name = ("identifier", scan_barcode, "P-100"), ("name", type_in, "Osei, Yaw")
    assert order(wristband, name, ("name", scan_barcode, "27-01")) == ("P-100", "Osei, Yaw", None)
    by_hand, count = ("identifier", type_in, "P-200\t"), ("Red cells", type_in, "4500000\t")
    assert order(by_hand, count, ("identifier", scan_barcode, "27-02")) == ("P-200", None, 4.5e6)
    assert order(*[("identifier", scan_barcode, "27-03")] * 2) == (None, None, None)

    page.get_by_role("button", name="Change the order").click()
    page.get_by_label("Requested by").focus()
    scan_barcode(page, "27-04")
    expect(page.locator("#toast")).to_contain_text("“27-04” was scanned")
    expect(page.get_by_label("Requested by")).to_have_value("")


def test_every_scan_can_be_found(page, site):
    site.stored("OLD-0", percent=9, red_cells=4000, fields=1, patient_name="Müller, Jörg")
    for number in range(1, 52):
        site.stored(f"SEV-{number}", percent=9, red_cells=1200, fields=1)
    site.post("/scans", {"specimen_id": "ON-STAGE", "slide_loaded": True})
    visit(page, site)
    expect(page.locator("tr.urgent")).to_have_count(52)
    page.get_by_label("Show").select_option("Running")
    expect(page.locator("tbody a")).to_have_text(["ON-STAGE"])
    page.get_by_label("Show").select_option("Interrupted or failed")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("Show").select_option("All scans")
    page.get_by_label("Search").fill("MÜLLER")
    expect(page.locator("tbody a")).to_have_text(["OLD-0"])
    page.get_by_role("link", name="OLD-0").click()
    expect(page.get_by_role("heading", name="OLD-0")).to_be_visible()
    page.go_back()
    expect(page.locator("tbody a")).to_have_text(["OLD-0"])
    look(page, "worklist")
    page.set_viewport_size(PHONE)
    assert page.locator(".scroll").evaluate("list => list.scrollWidth <= list.clientWidth")


def test_a_list_of_orders_is_shown_before_it_is_imported(page, site):
    rows = b"Specimen,Patient ID,Collected,Ward\nA-1,P-1,03/04/2026 10:00,7\n"
    visit(page, site).get_by_role("button", name="Import orders").click()
    file = {"name": "orders.csv", "mimeType": "text/csv", "buffer": rows}
    page.get_by_label("A CSV file").set_input_files(file)
    expect(page.locator("dialog")).to_contain_text("day first")
    page.get_by_label("Dates such as").select_option("Day first")
    expect(page.locator("dialog tbody")).to_contain_text("3 Apr 2026")
    look(page, "import")
    assert site.get("/scans")["items"] == []
    page.get_by_role("button", name="Import these orders").click()
    expect(page.get_by_role("link", name="A-1")).to_be_visible()


def test_a_barcode_lands_whole_in_the_box_or_nowhere(page, site):
    visit(page, site, "deliveries")
    # The worklist comes up in the middle of the barcode.
    page.evaluate(
        """async () => {
          const type = (key) => document.activeElement.dispatchEvent(
            new KeyboardEvent("keydown", {key, bubbles: true, cancelable: true}));
          [..."2027"].forEach(type);
          const typing = setInterval(type, 50, "-");
          await (await import("/web/life.js")).go("#/worklist");
          clearInterval(typing);
          [..."004518", "Enter"].forEach(type);
        }"""
    )
    page.get_by_role("link", name="Look it up").click()
    expect(page.get_by_label("Specimen number")).to_have_value(re.compile("^2027-*004518$"))

    page.get_by_text("Patient and options").click()
    page.get_by_label("Control slide").select_option("Negative control")
    page.get_by_label("Control slide").focus()
    scan_barcode(page, "P-7")
    expect(page.locator(".heading")).to_contain_text("negative control")
    assert [scan["specimen_id"] for scan in site.get("/scans")["items"]] == ["P-7"]
