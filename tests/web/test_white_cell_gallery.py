from playwright.sync_api import expect

from tests.support.browsers import look, visit
from tests.support.white_cells import store_white_cells


def test_a_reviewer_moves_a_cell_and_the_count_and_the_prompt_follow(page, site):
    scan_id = store_white_cells(site, "W-1", ["neutrophil"] * 9 + ["blast"] * 3 + [None])
    visit(page, site, f"scans/{scan_id}")
    expect(page.get_by_text("Look for blasts.")).to_be_visible()
    page.get_by_role("link", name="White cells").click()
    expect(page.get_by_text("Look for blasts.")).to_be_visible()
    expect(page.get_by_text("Cut.")).to_be_visible()
    look(page, "white-cells")
    for moved in (1, 2):
        page.get_by_role("button", name="to another kind").first.click()
        page.get_by_role("dialog").get_by_role("button", name="Monocyte").click()
        expect(page.get_by_role("heading", name=f"Monocyte: {moved}")).to_be_visible()
        expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("row", name="Monocyte")).to_contain_text("16.7%")
    expect(page.get_by_text("Look for blasts.")).to_have_count(0)


def test_a_cell_that_is_moved_elsewhere_refuses_a_signature_only_once(page, site):
    scan_id = store_white_cells(site, "W-1", ["neutrophil"])
    visit(page, site, f"scans/{scan_id}").get_by_role("button", name="Sign off").click()
    page.get_by_label("Inconclusive").check()
    page.get_by_label("Comment").fill("Thick smear")
    [cell] = site.get(f"/scans/{scan_id}/white-cells")
    site.call("PUT", f"/scans/{scan_id}/white-cells/{cell['id']}", {"kind": "blast"})
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("Someone else has changed this scan")
    page.get_by_role("button", name="Sign off").click()
    page.get_by_label("Inconclusive").check()
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".sheet")).to_contain_text("Thick smear")
