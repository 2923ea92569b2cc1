"""A printed sheet says whose it is on every page, and whether it still stands."""

from playwright.sync_api import expect

from tests.support.browsers import PASSWORD, look, printed, visit


def signed(site, specimen_id, comment=None, **order):
    scan = site.stored(specimen_id, percent=5, red_cells=4000, fields=1, **order)
    site.review(scan, lambda cell: True)
    site.sign(scan, "detected", comment=comment)
    return scan


def test_each_version_prints_with_its_specimen_and_what_became_of_it(page, site):
    scan = signed(site, "QC-4711", "A line\n" * 60, control="positive")
    site.sign(scan, "detected", reason="Shorter")
    visit(page, site, f"scans/{scan}")
    [latest] = printed(page)
    assert "Control slide" in latest
    assert "Superseded" not in latest
    page.get_by_role("link", name="Final: Detected").click()
    expect(page.locator(".sheet")).to_contain_text("Superseded: version 2")
    look(page, "earlier-version")
    assert ["QC-4711" in text for text in printed(page)] == [True, True]

    page.get_by_role("button", name="Scan it again").click()
    page.get_by_label("a positive control").check()
    page.get_by_role("button", name="Order the new scan").click()
    page.get_by_role("link", name="Replaces an earlier scan").click()
    expect(page.locator(".sheet")).to_contain_text("Replaced")
    assert "a later scan of this specimen" in printed(page)[0]


def test_a_report_that_is_voided_elsewhere_does_not_print_as_final(page, other, site):
    scan = signed(site, "S-1", "Seen twice")
    page.add_init_script("window.print = () => (window.printedOut = true)")
    visit(page, site, f"scans/{scan}", "technician")
    page.context.set_offline(True)
    expect(page.locator("#connection")).to_be_visible()
    assert "may have been changed or voided" in printed(page)[0]

    visit(other, site, f"scans/{scan}", "reviewer").get_by_role("button", name="Void").click()
    other.get_by_label("Reason").fill("Wrong slide")
    other.get_by_role("button", name="Void the result").click()
    expect(other.locator(".sheet")).to_contain_text("Voided: disregard")
    page.get_by_role("button", name="Print").click()
    expect(page.locator("#toast")).to_contain_text("does not answer")
    assert not page.evaluate("window.printedOut")

    page.context.set_offline(False)
    expect(page.locator(".sheet")).to_contain_text("Voided: disregard")
    [text] = printed(page)
    assert "Wrong slide" in text
    assert "Seen twice" not in text
    page.get_by_role("button", name="Print").click()
    page.wait_for_function("() => window.printedOut")


def test_the_key_for_printing_asks_first_whether_the_report_still_stands(page, site):
    scan = signed(site, "S-1")
    page.add_init_script("window.print = () => (window.printedOut = true)")
    # A hidden tab asks nothing by itself, which holds open the second between two questions.
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    visit(page, site, f"scans/{scan}", "technician")
    site.post(f"/scans/{scan}/void", {"reason": "Wrong slide"})
    page.keyboard.press("Control+p")
    expect(page.locator("#toast")).to_contain_text("has just been changed")
    expect(page.locator(".sheet")).to_contain_text("Voided: disregard")
    assert not page.evaluate("window.printedOut")
    page.keyboard.press("Control+p")
    page.wait_for_function("() => window.printedOut")


def test_an_open_report_follows_the_settings_and_is_not_printed_behind_the_sign_in(page, site):
    scan = site.stored("S-1", percent=5, red_cells=4000, fields=1)
    site.review(scan, lambda cell: True)
    visit(page, site, f"scans/{scan}/report", "technician", "tess")
    expect(page.get_by_text("Severe parasitemia")).to_be_visible()
    site.call("PATCH", "/settings", {"severe_percent": 50})
    expect(page.get_by_text("Severe parasitemia")).to_be_hidden()
    assert "S-1" in printed(page)[0]
    site.call("PATCH", "/accounts/tess", {"password": PASSWORD})
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    assert "S-1" not in "".join(printed(page))
