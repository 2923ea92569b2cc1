from concurrent.futures import ThreadPoolExecutor

import pytest

from scope_daemon.errors import StaleError
from scope_daemon.laboratory.settings import SettingsChange, change_settings, current_settings


def test_of_saves_at_the_same_moment_only_one_is_kept(lab):
    def save(percent):
        try:
            change = SettingsChange(severe_percent=percent, seen={"severe_percent": 2})
            return change_settings(lab.core, change, "admin")
        except StaleError:
            return None

    with ThreadPoolExecutor(8) as pool:
        kept = [settings for settings in pool.map(save, range(3, 11)) if settings]
    assert kept == [current_settings(lab.core)]


@pytest.mark.parametrize("kind", ["account", "destination", "plan"])
def test_a_record_is_changed_only_as_it_was_seen(lab, kind):
    if kind == "account":
        seen = lab.post("/accounts", {"name": "tess", "role": "technician"})
        method, path, change = "PATCH", "/accounts/tess", {"role": "reviewer"}
    elif kind == "destination":
        method, path = "PUT", "/destinations/lis"
        seen = lab.call(method, path, {"kind": "fhir", "url": "http://127.0.0.1:9", "secret": "x"})
        change = seen | {"test": True}
    else:
        begun = lab.post("/comparisons", {"name": "January", "reference_method": "Giemsa"})
        method, path, seen = "PUT", f"/comparisons/{begun['id']}/plan", begun["plan"]
        change = seen | {"name": "February"}
    lab.call(method, path, change | {"seen": seen})
    assert lab.call(method, path, change | {"seen": seen}, status=409)["type"] == "stale"
    lab.call(method, path, change)
