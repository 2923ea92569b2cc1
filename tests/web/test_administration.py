"""Settings, accounts and destinations: safe defaults, plain refusals, and two administrators."""

from playwright.sync_api import expect

from scope_daemon.laboratory.credentials import bootstrap
from tests.support.browsers import MARKUP, PASSWORD, fault_at, look, visit
from tests.support.receivers import free_port


def save_settings(page, **values):
    for label, value in values.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Save the settings").click()


def test_a_stale_page_puts_back_nothing_of_another_administrators(page, other, site):
    site.post("/accounts", {"name": "tess", "role": "reviewer"})
    visit(page, site, "admin", name="ann")
    visit(other, site, "admin", name="bea")
    other.get_by_label("Retention").select_option("Keep everything")
    save_settings(other, HL7="LIS | LAB | 192.0.2.7", Severe="5")
    expect(other.get_by_text("The settings are saved")).to_be_visible()
    other.get_by_role("button", name="Change tess").click()
    other.locator("dialog").get_by_label("Role").select_option("Technician")
    other.get_by_role("button", name="Save", exact=True).click()
    expect(other.locator("dialog")).to_have_count(0)

    save_settings(page, Severe="10")
    expect(fault_at(page, "Severe from")).to_contain_text("Someone has changed this to “5”")
    expect(page.get_by_label("Retention")).to_have_value("keep_everything")
    expect(fault_at(page, "Retention")).to_contain_text("Someone has changed this")
    save_settings(page)
    expect(page.get_by_text("The settings are saved")).to_be_visible()
    settings = site.get("/instrument")["settings"]
    assert (settings["severe_percent"], len(settings["hl7_senders"])) == (10, 1)

    page.get_by_role("button", name="Change tess").click()
    site.call("PATCH", "/accounts/tess", {"role": "reviewer"})
    page.get_by_label("New password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("dialog").get_by_label("Role")).to_have_value("reviewer")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("dialog")).to_have_count(0)
    assert site.get("/accounts")[-1]["role"] == "reviewer"

    site.post("/scans", {"specimen_id": "Übung-1"})
    page.get_by_label("Search the trail").fill("ÜBUNG")
    trail = page.locator(".card", has_text="Audit trail").locator("tbody")
    expect(trail.get_by_role("link")).to_have_text(["Übung-1"])
    page.get_by_label("Search the trail").fill("change settings")
    expect(trail).to_contain_text("Severe from, %: 5 → 10")


def test_a_save_that_another_overtakes_on_its_way_is_refused(page, site):
    def overtake(route):
        site.call("PATCH", "/settings", {"severe_percent": 5})
        route.continue_()

    visit(page, site, "admin").route("**/settings", overtake)
    save_settings(page, Severe="10")
    expect(fault_at(page, "Severe from")).to_contain_text("Someone has changed this to “5”")
    assert site.get("/instrument")["settings"]["severe_percent"] == 5


def test_a_refusal_stays_at_its_field_until_it_is_mended(page, site):
    visit(page, site, "admin")
    save_settings(page, **{"Red cells to scan": "20", "HL7": "LIS | LAB | the lis"})
    expect(fault_at(page, "Red cells to scan")).to_have_text("Enter 1,000 or more.")
    expect(fault_at(page, "HL7")).to_contain_text("Line 1, address: enter an IP address")
    page.get_by_label("HL7").fill("")
    expect(fault_at(page, "HL7")).to_have_count(0)
    expect(fault_at(page, "Red cells to scan")).to_be_visible()
    save_settings(page, **{"Red cells to scan": "1500"})
    expect(fault_at(page, "Red cells to scan")).to_contain_text("A negative needs 100,000")

    for name, words in (("tess smith", "letters and digits"), ("ADMIN", "'admin' already")):
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_role("button", name="Add the account").click()
        expect(page.locator("form.row .field .problem")).to_contain_text(words)
    expect(page.get_by_label("Red cells to scan")).to_have_value("1500")

    page.get_by_label("Label").fill("for the LIS")
    page.get_by_role("button", name="Issue a token").click()
    expect(fault_at(page, "Acts as")).to_have_text("Choose one.")
    assert len(site.get("/tokens")) == 1
    look(page, "administration")


def test_a_number_is_read_as_people_write_it_or_else_refused(page, site):
    visit(page, site, "admin")
    save_settings(page, Severe="2,5", **{"to scan": "250.000", "for a negative": "lots"})
    expect(fault_at(page, "for a negative")).to_contain_text("Enter a number")
    save_settings(page, **{"for a negative": " 10 000", "Most fields": "40,5"})
    expect(fault_at(page, "Most fields")).to_have_text("Enter a whole number.")
    save_settings(page, **{"Most fields": "1,000"})
    expect(page.get_by_text("The settings are saved")).to_be_visible()
    wanted = {"severe_percent": 2.5, "target_cells": 250_000, "enough_cells": 10_000}
    assert site.get("/instrument")["settings"].items() >= (wanted | {"max_fields": 1000}).items()


def test_the_printed_link_sets_a_forgotten_password_and_a_reset_ends_a_lock_out(page, site):
    site.call("PATCH", "/accounts/admin", {"password": "long forgotten"})
    (site.store.folder / "admin.token").unlink()
    page.goto(f"{site.url}/sign-in?code={bootstrap(site.store)}")
    site.token = (site.store.folder / "admin.token").read_text().strip()
    page.get_by_role("button", name="Set a password").click()
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_text("Your password is saved")).to_be_visible()
    page.get_by_role("button", name="admin", exact=True).click()
    expect(page.get_by_label("Old password")).to_be_visible()

    for name, status in [("admin", 401)] * 5 + [("Admin", 429)]:
        site.post("/session", {"name": name, "password": "a guess"}, status=status)
    site.call("PATCH", "/accounts/admin", {"password": f"{PASSWORD} 2"})
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Admin")
    page.get_by_label("Password", exact=True).fill(f"{PASSWORD} 2")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Your sign-in has ended")).to_be_hidden()


def test_a_destination_is_neither_overwritten_nor_robbed_and_can_be_removed(page, site):
    takes_all = {"kind": "fhir", "test": True, "takes_research_use": True}
    url = f"http://127.0.0.1:{free_port()}"
    site.call("PUT", "/destinations/lis", {"url": url, "authorization": "Bearer x", **takes_all})
    for specimen_id in ("S-1", "S-2", MARKUP):
        site.sign(site.stored(specimen_id, red_cells=600, fields=1), "inconclusive")
    visit(page, site, "deliveries").get_by_role("button", name="Add a destination").click()
    page.get_by_label("Name", exact=True).fill("lis")
    page.get_by_label("Address", exact=True).fill(f"mllp://127.0.0.1:{free_port()}")
    page.keyboard.press("Enter")
    expect(page.locator(".field .problem")).to_contain_text("already")
    page.get_by_label("Name", exact=True).fill("second")
    page.get_by_label("Address", exact=True).fill(url)
    page.keyboard.press("Enter")
    expect(fault_at(page, "Address").first).to_contain_text("HL7 needs an mllp")
    look(page, "destination")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Change lis").click()
    page.get_by_label("Address", exact=True).fill(f"http://127.0.0.1:{free_port()}")
    page.keyboard.press("Enter")
    expect(page.locator(".field .problem")).to_contain_text("Give the Authorization header again")
    page.get_by_label("Address", exact=True).fill(f"{url}/fhir")
    site.call("PUT", "/destinations/lis", {"url": url, "codes_as_text": True, **takes_all})
    page.keyboard.press("Enter")
    expect(page.get_by_label("Send coded answers as words")).to_be_checked()
    page.get_by_role("button", name="Save the destination").click()
    expect(page.get_by_role("cell", name=f"{url}/fhir")).to_be_visible()
    stored = site.get("/destinations")["lis"]
    assert (stored["has_authorization"], stored["codes_as_text"]) == (True, True)

    page.get_by_role("button", name="Send again: S-1").dblclick(delay=100)
    page.get_by_role("button", name="Drop: S-2").click()
    page.get_by_role("button", name="Drop it").click()
    expect(page.get_by_role("button", name="Drop: S-2")).to_have_count(0)
    assert len(site.get("/audit?search=send again")["items"]) == 1
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
    look(page, "deliveries")
    page.get_by_role("button", name="Remove lis").click()
    page.get_by_label("Drop the results that still wait for it: 2").check()
    page.get_by_role("button", name="Remove the destination").click()
    expect(page.get_by_text("so results stay on this machine")).to_be_visible()
