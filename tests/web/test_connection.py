"""A page's life: through refreshes, a dead daemon and an ended sign-in."""

from playwright.sync_api import expect

from scope_daemon.simulator.bench import Slide, simulated_bench
from scope_daemon.simulator.hand import Hand
from tests.support.browsers import PASSWORD, look, serving, type_in, visit
from tests.support.daemons import Lab, until

REFRESH = "import('/web/life.js').then((life) => Promise.all([life.refresh(), life.refresh()]))"


def test_refreshes_keep_what_is_being_typed_and_leave_nothing_running(page, site):
    order = site.post("/scans", {"specimen_id": "S-1"})
    visit(page, site, f"scans/{order['id']}").evaluate(REFRESH)
    page.get_by_role("link", name="Worklist").click()
    expect(page.get_by_label("Specimen number")).to_be_focused()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.keyboard.type("2027")
    page.evaluate(REFRESH)
    with page.expect_response(lambda response: "/scans?" in response.url):
        page.keyboard.type("-004518")
    assert [url for url in asked if order["id"] in url or "preview" in url] == []
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="2027-004518")).to_be_visible()


def test_a_scans_page_holds_none_of_the_browsers_six_connections(page, site):
    order = site.post("/scans", {"specimen_id": "S-1", "slide_loaded": True})
    begun, finished = set(), set()
    page.on("request", lambda request: begun.add(request))
    page.on("requestfinished", lambda request: finished.add(request))
    visit(page, site, f"scans/{order['id']}")
    page.get_by_role("button", name="Cancel the scan").click()
    so_far = set(begun)
    until(lambda: page.wait_for_timeout(50) or so_far <= finished, 60)
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator(".heading")).to_contain_text("Cancelled")


def test_an_ended_sign_in_asks_for_a_new_one_and_the_work_goes_on(page, site):
    visit(page, site, role="technician", name="tess")
    page.keyboard.type("27-1")
    site.call("PATCH", "/accounts/tess", {"password": PASSWORD})
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    page.keyboard.press("Escape")
    look(page, "sign-in")
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_label("Specimen number")).to_be_focused()
    expect(page.get_by_label("Specimen number")).to_have_value("27-1")
    site.post("/scans", {"specimen_id": "LATER"})
    expect(page.get_by_role("link", name="LATER")).to_be_visible()


def test_a_change_is_not_sent_by_itself_after_a_later_sign_in(page, site):
    order = site.post("/scans", {"specimen_id": "S-1"})
    visit(page, site, f"scans/{order['id']}", "technician", "tess")

    def end_the_sign_in(route):
        site.call("PATCH", "/accounts/tess", {"password": PASSWORD})
        route.continue_()

    page.route("**/start", end_the_sign_in)
    type_in(page, "S-1\n")
    expect(page.get_by_label("Password")).to_be_focused()
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_text("Your sign-in had ended. Try again.")).to_be_visible()
    assert site.get(f"/scans/{order['id']}")["state"] == "waiting_for_slide"


def test_an_address_that_is_cut_or_made_up_gets_plain_words(page, site):
    visit(page, site, "scans/%zz")
    expect(page.get_by_text("This is not the address of a page.")).to_be_visible()
    page.goto(f"{site.url}/#/scans/0000")
    expect(page.get_by_text("There is no scan with this id.")).to_be_visible()
    page.goto(f"{site.url}/#/quality/months/last")
    expect(page.get_by_text("Enter a whole number.")).to_be_visible()
    page.goto(f"{site.url}/#/constructor")
    expect(page.get_by_label("Specimen number")).to_be_visible()


def test_a_dead_daemon_is_shown_and_the_page_goes_on_when_it_is_back(page, tmp_path):
    by_hand = Hand(simulated_bench((128, 128), Slide.smear(0, 0))).microscope()
    with Lab(tmp_path / "data", by_hand) as lab:
        lab.core.activity.seconds_to_record = 13
        scan = lab.post("/scans", {"specimen_id": "S-1", "fields": 1, "slide_loaded": True})
        with serving(lab):
            visit(page, lab, f"scans/{scan['id']}")
            expect(page.get_by_text("About 13 s left")).to_be_visible()
            expect(page.get_by_text("Hold still: do not touch")).to_be_visible()
            page.get_by_role("button", name="Change the order").click()
        expect(page.get_by_text("The microscope has not answered since")).to_be_visible()
        expect(page.get_by_text("About 13 s left")).to_be_hidden()
        type_in(page, "P-1\n")
        expect(page.locator("dialog form > .problem")).to_contain_text("does not answer")
        with serving(lab, lab.port):
            expect(page.locator("#connection")).to_be_hidden()
            page.keyboard.press("Enter")
            expect(page.locator(".heading")).to_contain_text("P-1")


def test_a_lis_account_is_told_why_it_cannot_sign_in(page, site):
    site.post("/accounts", {"name": "lis", "role": "lis", "password": PASSWORD})
    page.goto(site.url)
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type("lis")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("This account is for a LIS")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_a_page_goes_when_another_person_signs_in_beside_it(page, site):
    visit(page, site, role="technician", name="tess")
    page.keyboard.type("27-1")
    visit(page.context.new_page(), site, role="reviewer", name="ann")
    expect(page.get_by_role("button", name="ann")).to_be_visible()
    expect(page.get_by_label("Specimen number")).to_have_value("")
