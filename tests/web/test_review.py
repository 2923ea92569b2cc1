"""The gallery: every key decides what was seen and meant, and nothing else."""

import re
import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from scope_daemon.storage.tables import ShownCell
from tests.support.browsers import MARKUP, PHONE, gallery_seen, look, press, scan_barcode, visit
from tests.support.daemons import until
from tests.support.stored import store_scan

COUNT_INPUT = """
  window.received = 0;
  for (const kind of ["keydown", "pointerdown"]) addEventListener(kind, () => received++, true);
"""
# One script sends them all, as no test's round trips could on a busy machine.
FAST_KEYS = """keys => keys.forEach(key => document.activeElement.dispatchEvent(
  new KeyboardEvent("keydown", {key, bubbles: true, cancelable: true})))"""
SLOW_KEYS = """async (keys) => {
  const began = performance.now();
  for (const [number, key] of keys.entries()) {
    const event = new KeyboardEvent("keydown", {key, bubbles: true, cancelable: true});
    Object.defineProperty(event, "timeStamp", {value: began + 150 * number});
    const next = new Promise((done) => setTimeout(done, 150));
    document.activeElement.dispatchEvent(event);
    await next;
  }
}"""


def decisions(site, scan):
    cells = site.get(f"/scans/{scan}/review")["cells"]
    return {number: cell["decision"] for number, cell in enumerate(cells, 1) if cell["decision"]}


def pages_in(page):
    return int(re.search(r"of (\d+)", page.get_by_text("Page 1 of").inner_text())[1])


def sign(page):
    expect(page.get_by_text("The review is finished")).to_be_visible()
    press(page, "s")
    expect(page.get_by_role("button", name="Sign", exact=True)).to_be_focused()
    press(page, "Enter")
    expect(page.locator(".sheet")).to_contain_text("Final")


@pytest.fixture
def scan(site):
    return site.stored("POS-1", percent=5, red_cells=20_000, fields=2)


def test_a_negative_is_signed_in_15_keys_and_corrected_on_purpose(page, site):
    scan = site.stored("NEG-1", patient_id=MARKUP)
    page.add_init_script(COUNT_INPUT)
    visit(page, site, role="reviewer").get_by_role("link", name="NEG-1").click()
    for number in range(1, pages_in(page) + 1):
        gallery_seen(page, number)
        press(page, "r")
    sign(page)
    assert 4 < page.evaluate("received") <= 15
    expect(page.locator(".verdict")).to_have_text("Not detected")

    page.get_by_role("link", name="Review", exact=True).click()
    gallery_seen(page, 1)
    press(page, "y")
    expect(page.get_by_text("Nothing can be decided here now")).to_be_visible()
    page.get_by_role("button", name="Correct the result").click()
    page.keyboard.insert_text(MARKUP)
    page.get_by_role("button", name="Open the correction").click()
    expect(page.get_by_text("A correction is open")).to_be_visible()
    gallery_seen(page, 1)
    press(page, "g", "s")
    expect(page.locator("dialog figcaption")).to_have_text("No parasite → Gametocyte")
    look(page, "correction")
    page.get_by_role("button", name="Sign", exact=True).click()
    for words in ("Corrected, version 2", "Detected", "gametocytes (not counted)"):
        expect(page.locator(".sheet")).to_contain_text(words)
    expect(page.locator(".sheet").get_by_text(MARKUP)).to_have_count(2)
    expect(page.locator("img[src=x]")).to_have_count(0)
    assert site.get(f"/scans/{scan}/result")["parasitemia_percent"] is None


def test_a_severe_slide_tops_the_list_and_is_signed_in_30_keys(page, site):
    scan, infected = store_scan(site.core, "POS-1", percent=5)
    site.post("/scans", {"specimen_id": "LATER"})
    cells = site.get(f"/scans/{scan}/review")["cells"]
    page.add_init_script(COUNT_INPUT)
    visit(page, site, role="reviewer")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("POS-1.*evere"))
    page.get_by_role("link", name="POS-1").click()
    for index in range(pages_in(page)):
        gallery_seen(page, index + 1)
        for number, cell in enumerate(cells[25 * index :][:25], 25 * index + 1):
            if (cell["field"], cell["x_um"]) not in infected:
                page.get_by_role("button", name=f"Cell {number}: No parasite").click()
        press(page, "c")
    sign(page)
    assert 4 < page.evaluate("received") <= 30
    assert site.get(f"/scans/{scan}/result")["parasitemia_percent"] == pytest.approx(5, rel=0.25)


def test_a_barcode_decides_and_signs_nothing(page, site, scan):
    gallery_seen(visit(page, site, f"scans/{scan}"))
    scan_barcode(page, "MC27-0042")
    expect(page.locator("#toast")).to_contain_text("“MC27-0042” was scanned")
    page.evaluate(FAST_KEYS, [*"cry-7", "Enter"])
    expect(page.locator("#toast")).to_contain_text("“cry-7” was scanned")
    page.evaluate(SLOW_KEYS, [*"rc27", "Enter"])
    expect(page.locator("#toast")).to_contain_text("“rc27” was scanned")
    press(page, "y")
    expect(page.locator(".cell.confirmed")).to_have_count(1)
    assert decisions(site, scan) == {1: "confirmed"}

    site.review(scan, lambda cell: True)
    page.reload()
    page.get_by_role("button", name="Sign off").click()
    expect(page.get_by_role("button", name="Sign", exact=True)).to_be_focused()
    scan_barcode(page, "27-0041", ending="\n\n")
    expect(page.locator("#toast")).to_contain_text("“27-0041” was scanned")
    page.get_by_label("Comment").fill("Rings")
    scan_barcode(page, "27-0043")
    expect(page.get_by_label("Comment")).to_have_value("Rings")
    expect(page.locator("#toast")).to_contain_text("“27-0043” was scanned")
    press(page, "Escape")
    page.get_by_role("link", name="Look it up").click()
    expect(page.get_by_label("Specimen number")).to_have_value("27-0043")
    assert site.get(f"/scans/{scan}")["status"] == "preliminary"


def test_a_key_or_a_click_too_many_decides_no_second_page(page, site, scan):
    gallery_seen(visit(page, site, f"scans/{scan}"))
    page.get_by_role("button", name="Confirm rest").dblclick(delay=100)
    gallery_seen(page, 2)
    assert len(decisions(site, scan)) == 25
    # The second R comes just as the next page appears, which is the worst moment.
    page.evaluate(
        f"""void new MutationObserver((_, self) => (self.disconnect(), ({FAST_KEYS})(["r"])))
            .observe(document.querySelector(".gallery"), {{childList: true}})"""
    )
    press(page, "r")
    expect(page.locator("#toast")).to_contain_text("had not been on the screen")
    assert len(decisions(site, scan)) == 50


def test_a_double_tap_is_one_tap_and_two_taps_are_two(tablet, site, scan):
    touch = tablet.context.new_cdp_session(tablet)

    def tap_twice(name, seconds_apart):
        """The taps carry their own times. The second comes when the first has had its effect."""
        button, began = tablet.get_by_role("button", name=name, exact=True), time.time() + 0.5
        tablet.wait_for_timeout(1000)
        box = button.bounding_box()
        # A finger does not come down on the same spot twice.
        for moment, x in ((began, box["x"] + 20), (began + seconds_apart, box["x"] + 42)):
            for kind, points in (("touchStart", [{"x": x, "y": box["y"] + 20}]), ("touchEnd", [])):
                event = {"type": kind, "touchPoints": points, "timestamp": moment}
                touch.send("Input.dispatchTouchEvent", event)
            tablet.locator(f".cell.{name.lower()}").first.wait_for()
            expect(button).not_to_have_attribute("aria-busy", "true")

    visit(tablet, site, f"scans/{scan}")
    expect(tablet.locator(".cell[data-seen]:nth-child(-n + 4)")).to_have_count(4)
    tap_twice("Gametocyte", 0.35)
    tap_twice("Unsure", 0.5)
    expect(tablet.locator(".cell.unsure")).to_have_count(2)
    assert decisions(site, scan) == {1: "gametocyte", 2: "unsure", 3: "unsure"}


def test_keys_typed_ahead_into_the_form_for_signing_decide_nothing(page, site, scan):
    gallery_seen(visit(page, site, f"scans/{scan}"))
    waiting = []
    page.route("**/readings", lambda route: waiting.append(route))
    press(page, "s", "c")
    until(lambda: page.wait_for_timeout(20) or waiting)
    page.unroute("**/readings")
    page.get_by_role("button", name="Close").click()
    press(page, "n")
    expect(page.locator(".cell.rejected")).to_have_count(1)
    assert decisions(site, scan) == {1: "rejected"}


def test_a_whole_page_of_cells_fits_a_laptop_with_the_stages_that_are_proposed(page, site, scan):
    with site.store.write() as session:
        session.execute(update(ShownCell).values(kind="trophozoite"))
    gallery_seen(visit(page, site, f"scans/{scan}"))
    expect(page.locator(".cell .label")).to_have_text(["trophozoite?"] * 25)
    press(page, *"ynn")
    expect(page.locator(".cell.rejected .label")).to_have_text(["No parasite"] * 2)
    expect(page.locator(".cell").last).to_be_in_viewport(ratio=1)
    cut = """(labels) => labels.filter((label) => label.scrollWidth > label.parentNode.clientWidth
      || label.offsetHeight > 24).length"""
    assert page.locator(".cell .label").evaluate_all(cut) == 0
    press(page, "s")
    expect(page.get_by_text("the model proposes")).to_have_text(["the model proposes 1"])
    expect(page.get_by_role("checkbox", name="trophozoite")).not_to_be_checked()


def test_keys_go_to_the_cell_that_was_looked_at(page, site, scan):
    gallery_seen(visit(page, site, f"scans/{scan}"))
    page.locator(".cell .picture").nth(7).dblclick()
    expect(page.locator("dialog.viewer")).to_have_count(1)
    press(page, "Escape")
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "y", "?", "n", "u", "g", "ArrowLeft", "ArrowLeft", "Delete", "u")
    expect(page.locator(".cell.unsure.current")).to_have_count(1)
    assert decisions(site, scan) == {8: "confirmed", 9: "unsure", 10: "gametocyte"}
    press(page, "p")
    expect(page.locator(".cell img").first).to_have_css("object-position", "100% 50%")


def test_a_picture_that_fails_holds_up_only_its_own_cell(page, site, scan):
    broken = f"**/cells/{site.get(f'/scans/{scan}/review')['cells'][2]['id']}/image"
    page.route(broken, lambda route: route.abort())
    visit(page, site, f"scans/{scan}")
    expect(page.locator(".cell[data-seen]")).to_have_count(24)
    press(page, "r")
    expect(page.locator(".cell.rejected")).to_have_count(24)
    assert 3 not in decisions(site, scan)
    page.unroute(broken)
    gallery_seen(page, 1)
    press(page, "y")
    expect(page.get_by_text("Page 2 of")).to_be_visible()
    assert decisions(site, scan)[3] == "confirmed"


def test_on_a_phone_cells_are_large_and_those_off_the_screen_stay_undecided(page, site, scan):
    page.set_viewport_size(PHONE)
    first = visit(page, site, f"scans/{scan}").locator(".cell[data-seen]").first
    assert first.bounding_box()["width"] > 150
    expect(page.get_by_role("button", name="Reject rest")).to_be_in_viewport()
    press(page, "r")
    expect(page.locator("#toast")).to_contain_text("had not been on the screen")
    assert 0 < len(decisions(site, scan)) <= 6


def test_another_reviewers_changes_stop_input_and_are_shown(page, other, site, scan):
    site.review(scan, lambda cell: True)
    gallery_seen(visit(other, site, f"scans/{scan}", "reviewer", "bea"))
    gallery_seen(visit(page, site, f"scans/{scan}", "reviewer", "ann"))
    press(page, "?")
    other.get_by_role("button", name="Go on from here").click()

    # Ann's page hears nothing of Bea's change until it sends one of its own.
    page.route(f"**/scans/{scan}", lambda route: route.abort())
    press(other, "n")
    expect(other.locator(".cell.rejected")).to_have_count(1)
    press(page, "y", "y", "u")
    expect(page.locator("dialog figcaption")).to_have_text("Unsure → No parasite (bea)")
    press(page, "y", "Enter")
    page.get_by_role("button", name="Go on from here").click()
    press(page, "u")
    expect(page.get_by_text("nothing of yours to undo")).to_be_visible()
    assert decisions(site, scan)[1] == "rejected"

    press(page, "s")
    page.get_by_label("Comment").fill("Rings, few with two dots")
    press(other, "ArrowRight", "n")
    expect(other.locator(".cell.rejected")).to_have_count(2)
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator("dialog figcaption")).to_have_text("Parasite → No parasite (bea)")
    page.unroute(f"**/scans/{scan}")
    look(page, "conflict")
    page.reload()
    page.get_by_role("button", name="Sign off").click()
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".sheet")).to_contain_text("Rings, few with two dots")
    expect(other.locator(".sheet")).to_contain_text("by ann")


def test_an_invalid_slide_is_signed_as_inconclusive_by_a_reviewer_alone(page, site):
    scan = site.stored("INV-1", red_cells=600, fields=2)
    gallery_seen(visit(page, site, f"scans/{scan}", "technician"))
    expect(page.get_by_text("A reviewer decides and signs")).to_be_visible()
    expect(page.get_by_role("link", name="Administration")).to_have_count(0)
    visit(page, site, f"scans/{scan}", "reviewer").get_by_role("button", name="Sign off").click()
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".sheet")).to_contain_text("must be read by hand")


def test_keys_behind_a_lost_one_do_nothing_and_those_before_leaving_are_kept(page, site, scan):
    gallery_seen(visit(page, site, f"scans/{scan}"))
    waiting = []
    page.route("**/decisions", lambda route: waiting.append(route))
    press(page, "n", "y")
    until(lambda: page.wait_for_timeout(20) or waiting).pop().abort()
    expect(page.locator("#toast")).to_contain_text("That was not recorded")
    press(page, "n", "y")
    page.get_by_role("link", name="Fields").click()
    expect(page.get_by_text("Where each field lies")).to_be_visible()
    with page.expect_response(lambda answer: "confirmed" in (answer.request.post_data or "")):
        page.unroute("**/decisions")
    assert decisions(site, scan) == {1: "rejected", 2: "confirmed"}
