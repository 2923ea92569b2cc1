"""People at the pages, in Chromium. SCREENSHOTS names a folder for a picture of each page."""

import io
import os
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.support.daemons import until

PASSWORD = "correct horse battery"
MARKUP = '<img src=x onerror="document.title=1">'
LAPTOP, TABLET, PHONE = (
    {"width": width, "height": height} for width, height in ((1366, 625), (820, 1180), (375, 740))
)
NAMED_KEYS = {
    "\n": {"key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13},
    "\t": {"key": "Tab", "windowsVirtualKeyCode": 9},
}
WAIT_MS = int(os.environ.get("WAIT_MS", 90_000))
expect.set_options(timeout=WAIT_MS)


@contextmanager
def serving(lab, port=0):
    """Serve a laboratory of this process, so that a test can fill its store at any time."""
    config = uvicorn.Config(
        lab.client.app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lab.port = listening.getsockname()[1]
        lab.url = f"http://127.0.0.1:{lab.port}"
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        try:
            until(lambda: server.started)
            yield lab
        finally:
            server.should_exit = True
            thread.join()


def visit(page, site, address="", role="administrator", name=None):
    """Open `#/address`, signed in to an account that is made for the purpose."""
    name = name or role
    if name not in [account["name"] for account in site.get("/accounts")]:
        site.post("/accounts", {"name": name, "role": role, "password": PASSWORD})
    page.goto("about:blank")
    signed_in = page.request.post(
        f"{site.url}/api/v1/session", data={"name": name, "password": PASSWORD}
    )
    assert signed_in.ok
    page.goto(f"{site.url}/#/{address}")
    expect(page.locator("#page h1").first).to_be_attached()
    return page


def press(page, *keys):
    """At a hand's pace, since keys that come faster are a barcode. Returns once they have acted."""
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_timeout(60)
    # The page's own timers keep their order, however busy the machine is.
    page.evaluate("new Promise((done) => setTimeout(done, 210))")


def type_in(page, text, ms_a_key=120):
    """Real keys that carry their own times, so that a busy machine does not change their pace."""
    keyboard, began = page.context.new_cdp_session(page), time.time() + 0.25
    page.wait_for_timeout(250 + len(text) * ms_a_key)
    for number, key in enumerate(text):
        event = NAMED_KEYS.get(key) or {"key": key, "text": key}
        moment = began + number * ms_a_key / 1000
        keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "timestamp": moment, **event})
    keyboard.detach()


def gallery_seen(page, number=None):
    """Wait until a person could have looked at the gallery's page."""
    if number:
        expect(page.get_by_text(f"Page {number} of")).to_be_visible()
    expect(page.locator(".cell").first).to_be_visible()
    expect(page.locator(".cell:not([data-seen])")).to_have_count(0)


def scan_barcode(page, text, ending="\n"):
    type_in(page, text + ending, ms_a_key=5)


def fault_at(page, label):
    return page.locator(".field", has=page.get_by_label(label)).locator(".problem")


def printed(page):
    """The text of each sheet of paper."""
    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def look(page, name):
    """Nothing serious for axe-core, and nothing wider than a laptop, a tablet or a phone."""
    violations = Axe().run(page).response["violations"]
    serious = [v for v in violations if v["impact"] in ("serious", "critical")]
    assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
    for screen, size in {"phone": PHONE, "tablet": TABLET, "laptop": LAPTOP}.items():
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], screen
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(500)
            page.screenshot(path=Path(folder) / f"{name}-{screen}.png")
