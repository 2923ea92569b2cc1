"""The whole way through the pages, on the daemon as users start it."""

import io
import re
import shutil
from http.server import BaseHTTPRequestHandler

import numpy as np
from PIL import Image
from playwright.sync_api import expect
from scipy.ndimage import uniform_filter

from tests.support.browsers import PASSWORD, gallery_seen, look, press, printed, scan_barcode, visit
from tests.support.daemons import until
from tests.support.receivers import receiver

GREEN_PIXELS = """() => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((red, n) => n % 4 === 0 && red < 20 && data[n + 2] === 74).length;
}"""


def wait_for_fields(daemon, scan, number):
    """The first field after an install compiles the solver, which is no delay of the pages."""
    until(lambda: daemon.get(f"/scans/{scan}")["progress"]["fields_done"] == number, 600)


def first_start(page, daemon):
    page.goto(daemon.link)
    page.get_by_role("button", name="Keep everything").wait_for()
    look(page, "first-start")
    page.get_by_role("button", name="Set a password").click()
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_text("Set a password, so that")).to_be_hidden()
    page.get_by_role("button", name="Keep everything").click()
    expect(page.get_by_text("What should happen")).to_be_hidden()


def scan_a_slide(page, daemon):
    page.get_by_text("Patient and options").click()
    for label, value in {"identifier": "P-100", "Simulated parasitemia": "9", "seed": "3"}.items():
        page.get_by_label(label).fill(value)
    page.get_by_label("Specimen number").focus()
    scan_barcode(page, "27-000412")
    expect(page.locator(".focus")).to_contain_text("µm")
    look(page, "confirm")
    scan_barcode(page, "27-000412")
    scan = page.url.split("/")[-1]
    for number in (1, 2):
        page.get_by_role("button", name="Record this field").click()
        wait_for_fields(daemon, scan, number)
        expect(page.get_by_text(re.compile(f"{number} of \\d+ fields analysed"))).to_be_visible()
    look(page, "scanning")
    page.get_by_role("button", name="Finish with these fields").click()
    expect(page.locator("dialog")).to_contain_text(re.compile(r"1,\d\d\d red cells are counted"))
    page.get_by_role("button", name="Finish the scan").click()
    return scan


def mark_cells(page, daemon, scan):
    undecided = daemon.get(f"/scans/{scan}/review")["cells"][3:25]
    central = min(undecided, key=lambda cell: np.hypot(cell["x_um"] - 155, cell["y_um"] - 116))
    page.locator(f"[data-cell='{central['id']}'] .picture").click()
    page.locator("canvas").wait_for()
    look(page, "field")
    press(page, "m")
    expect(page.get_by_text("The cell is marked")).to_be_visible()
    press(page, "Escape", "u")
    expect(page.locator(".cell.confirmed")).to_have_count(2)
    expect(page.locator(".cell.rejected")).to_have_count(1)

    page.get_by_role("link", name="Fields").click()
    expect(page.get_by_text("Where each field lies")).to_be_visible()
    look(page, "fields")
    overview = Image.open(io.BytesIO(daemon.get(f"/scans/{scan}/fields/0/overview")))
    light = uniform_filter(np.float32(overview.convert("L")), overview.width // 35)
    for place, words in ((light.argmax(), "only bare glass"), (light.argmin(), "is marked")):
        page.get_by_role("button", name="Field 1:").click()
        # The whole field is shown, as high as the canvas.
        box, (row, column) = page.locator("canvas").bounding_box(), divmod(place, overview.width)
        scale = box["height"] / overview.height
        x = box["width"] / 2 + scale * (column - overview.width / 2)
        page.locator("canvas").click(position={"x": float(x), "y": float(scale * row)})
        press(page, "+", "+", "+", "m")
        expect(page.locator("#toast")).to_contain_text(words)
        assert (page.evaluate(GREEN_PIXELS) > 100) == (words == "is marked")
        press(page, "Escape")


def test_a_slide_goes_from_its_barcode_to_a_signed_report(page, process, tmp_path):
    daemon = process.start("--manual-stage", sensor="896x672")
    first_start(page, daemon)
    scan = scan_a_slide(page, daemon)
    gallery_seen(page, 1)
    press(page, *"yy")
    expect(page.locator(".cell.confirmed")).to_have_count(2)
    look(page, "review")
    press(page, "n")
    mark_cells(page, daemon, scan)

    page.get_by_role("button", name="More").click()
    page.get_by_role("button", name="Scan more fields").click()
    page.get_by_label("Fields to add").fill("1")
    page.get_by_label("Number on the slide").fill("27-000412")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Record this field").click()
    gallery_seen(page)
    assert daemon.get(f"/scans/{scan}/result")["fields_recorded"] == 3
    daemon.review(scan, lambda cell: cell["flagged"])
    page.get_by_role("button", name="Go on from here").click()
    press(page, "s")
    page.get_by_role("checkbox", name="P. falciparum").check()
    look(page, "sign")
    page.get_by_role("button", name="Sign", exact=True).click()
    for words in ("Final", "P-100", "P. falciparum", "Simulated slide", "research use", "Severe"):
        expect(page.locator(".sheet")).to_contain_text(words)
    look(page, "report")
    assert len(printed(page)) == 1

    recording = daemon.folder / "scans" / scan / "recording"
    for later in (*recording.glob("*_001.*"), *recording.glob("*_002.*")):
        later.unlink()
    order = daemon.post("/scans", {"specimen_id": "27-000413", "patient_id": "P-101"})
    page.goto(f"{daemon.url}/#/scans/{order['id']}")
    page.get_by_role("button", name="Import a recording").click()
    page.get_by_label("zip file").set_input_files(
        shutil.make_archive(tmp_path / "far", "zip", recording)
    )
    scan_barcode(page, "27-000413")
    page.get_by_role("link", name="Analyses").click()
    page.get_by_role("button", name="Analyse it again").click()
    page.get_by_role("button", name="Use analysis 2").wait_for()
    look(page, "analyses")
    page.get_by_role("button", name="Use analysis 2").click()
    gallery_seen(page, 1)

    daemon.post("/scans", {"specimen_id": "27-000414", "patient_id": "P-102"})
    page.get_by_role("link", name="Worklist").click()
    expect(page.locator("tbody tr")).to_have_count(3)
    look(page, "worklist")


def test_a_page_of_another_origin_can_change_and_read_nothing(page, site):
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    order = site.post("/scans", {"specimen_id": "WAITING"})
    overview = f"{site.url}/api/v1/scans/{site.stored(red_cells=600, fields=1)}/fields/0/overview"
    loads = (
        "src => new Promise(done => Object.assign(new Image(), "
        "{src, onload: () => done(true), onerror: () => done(false)}))"
    )
    assert visit(page, site).evaluate(loads, overview)
    with receiver(Blank) as other:
        page.goto(f"http://127.0.0.1:{other.port}/")
        page.evaluate(
            "url => fetch(url, "
            "{method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})",
            f"{site.url}/api/v1/scans/{order['id']}/cancel",
        )
        assert not page.evaluate(loads, overview)
    assert site.get(f"/scans/{order['id']}")["state"] == "waiting_for_slide"
