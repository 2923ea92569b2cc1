import shutil
from contextlib import contextmanager

import pytest
from argon2 import PasswordHasher
from argon2.profiles import CHEAPEST
from playwright.sync_api import sync_playwright

from scope_daemon.laboratory import credentials
from tests.support.browsers import LAPTOP, TABLET, WAIT_MS, serving

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell")
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(autouse=True)
def _quick_passwords(monkeypatch):
    """Every test signs someone in, and the real hash is made to be slow."""
    monkeypatch.setattr(credentials, "_hasher", PasswordHasher.from_parameters(CHEAPEST))


@pytest.fixture
def site(lab):
    """The `lab` fixture, served at `site.url`."""
    with serving(lab):
        yield lab


@contextmanager
def person(browser, **device):
    """A browser of their own, whose scripts must not fail."""
    with browser.new_context(**{"viewport": LAPTOP, **device}) as context:
        context.set_default_timeout(WAIT_MS)
        errors = []
        context.on("weberror", lambda failure: errors.append(failure.error))
        yield context.new_page()
    assert errors == []


@pytest.fixture
def page(browser):
    with person(browser) as page:
        yield page


@pytest.fixture
def tablet(browser):
    with person(browser, viewport=TABLET, has_touch=True, is_mobile=True) as page:
        yield page


@pytest.fixture
def other(browser):
    with person(browser) as page:
        yield page
