import itertools
import json
import os
import re
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trustme

from scope_daemon.api.server import Network
from scope_daemon.clinical.actions import Action, Role, least_role
from scope_daemon.errors import ScopeError
from tests.support.daemons import NOT_ANALYSING, stopped_daemon
from tests.support.stored import store_scan

TOOLS = Path(sys.executable).parent
PASSWORD = "correct horse battery"


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"specimen_id": 7},
        {"specimen_id": " "},
        {"specimen_id": "a\0"},
        {"specimen_id": "a", "feilds": 3},
        {"specimen_id": "a", "fields": 0},
        {"specimen_id": "a", "rbc_per_ul": 4.5},
        {"specimen_id": "a", "slide_loaded": "no"},
    ],
)
def test_a_bad_body_gets_problem_details(lab, body):
    problem = lab.post("/scans", body, status=422)
    assert problem["status"] == 422
    assert problem["detail"].startswith("body.")
    assert lab.get("/scans")["items"] == []


def test_a_repeated_request_makes_one_scan_and_pages_miss_none(lab):
    key = {"Idempotency-Key": "k"}
    assert lab.post("/scans", {"specimen_id": "0"}, headers=key) == lab.post(
        "/scans", {"specimen_id": "0"}, headers=key
    )
    lab.post("/scans", {"specimen_id": "other"}, headers=key, status=409)
    for n in range(1, 7):
        lab.post("/scans", {"specimen_id": str(n), "patient_id": f"P%{n}"})
    seen, cursor = [], ""
    while cursor is not None:
        page = lab.get(f"/scans?limit=3{cursor and '&cursor=' + cursor}")
        seen, cursor = seen + [scan["specimen_id"] for scan in page["items"]], page["next_cursor"]
    assert seen == list("6543210")
    assert [scan["specimen_id"] for scan in lab.get("/scans?search=p%254")["items"]] == ["4"]


def test_a_large_request_is_refused_with_or_without_its_length(lab):
    lab.call("POST", "/scans", content=b" " * (3 << 20), status=413)
    lab.call("POST", "/worklist", content=iter([b" " * (1 << 20)] * 3), status=413)


def test_nothing_is_served_without_a_sign_in(lab):
    for path, methods in lab.client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            if path != "/health" and (method, path) != ("post", "/api/v1/session"):
                answer = lab.client.request(
                    method, re.sub(r"{\w+}", "1", path), headers={"Authorization": "Bearer no"}
                )
                assert (answer.status_code, answer.headers["content-type"]) == (
                    401,
                    "application/problem+json",
                ), path
    assert (lab.store.folder / "admin.token").stat().st_mode & 0o777 == 0o600
    assert not re.search(r'(src|href)="http', lab.client.get("/docs").text)


def test_each_role_can_do_only_its_own_work(lab):
    lis, technician, reviewer = (lab.token_for(role) for role in ("lis", "technician", "reviewer"))
    done, order = lab.stored(), lab.post("/scans", {"specimen_id": "1"}, token=lis)["id"]
    lab.get(f"/scans/{done}/result", token=lis)
    lab.post("/scans", {"specimen_id": "1", "slide_loaded": True}, token=lis, status=403)
    for action in ("start", "resume"):
        lab.post(f"/scans/{order}/{action}", {"specimen_id": "1"}, token=lis, status=403)
    signature = {"version": 0, "outcome": "inconclusive"}
    for token in (lis, technician):
        lab.post(f"/scans/{done}/sign", signature, token=token, status=403)
    lab.get("/accounts", token=reviewer, status=403)
    assert lab.post(f"/scans/{done}/sign", signature, token=reviewer)["signed_by"] == "reviewer"
    trail = lab.get(f"/audit?scan_id={done}")["items"]
    assert (trail[0]["actor"], trail[0]["action"]) == ("reviewer", "sign")


def test_each_actions_route_asks_for_the_role_by_which_it_is_offered(lab):
    tokens = {role: lab.token_for(role) for role in ("lis", "technician", "reviewer")}
    unlike_their_names = {
        "next_field": ("POST", "next-field"),
        "import_recording": ("POST", "recording"),
        "reanalyse": ("POST", "analyses"),
        "amend": ("PATCH", "order"),
        "decide": ("POST", "review/decisions"),
        "settle": ("POST", "readings/settlement"),
        "open_correction": ("POST", "correction"),
        "discard_correction": ("DELETE", "correction"),
    }
    for action, (role, token) in itertools.product(Action, tokens.items()):
        method, path = unlike_their_names.get(action, ("POST", action))
        headers = {"Authorization": f"Bearer {token}"}
        answer = lab.client.request(method, f"/api/v1/scans/0/{path}", headers=headers)
        assert (answer.status_code != 403) == Role(role).covers(least_role(action)), (action, role)


def test_revoked_tokens_and_disabled_accounts_stop_at_once(lab):
    first, second = lab.token_for("lis"), lab.post("/tokens", {"account": "lis", "label": "second"})
    lab.get("/scans", token=second["token"])
    lab.call("DELETE", f"/tokens/{second['id']}")
    lab.get("/scans", token=second["token"], status=401)
    lab.get("/scans", token=first)
    lab.call("PATCH", "/accounts/lis", {"disabled": True})
    lab.get("/scans", token=first, status=401)
    lab.call("PATCH", "/accounts/admin", {"disabled": True}, status=409)


def test_the_link_works_once_and_a_sign_in_expires_whichever_way_the_clock_goes(lab, monkeypatch):
    client, now = lab.client, time.time()
    client.get(f"/sign-in?code={lab.code}")
    assert client.get("/api/v1/session").json()["name"] == "admin"
    for hours in (13, -24 * 365):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda hours=hours: now + 3600 * hours)
            assert client.get("/api/v1/session").status_code == 401
    for headers in ({"Origin": "http://testserver:81"}, {"Sec-Fetch-Site": "same-site"}):
        assert (
            client.post("/api/v1/scans", json={"specimen_id": "1"}, headers=headers).status_code
            == 403
        )
    client.cookies.clear()
    client.get(f"/sign-in?code={lab.code}")
    assert client.get("/api/v1/session").status_code == 401


def test_guessing_is_limited_and_no_password_or_token_is_stored(lab):
    lab.post("/accounts", {"name": "tech", "role": "technician", "password": PASSWORD})
    guesses = [PASSWORD] * 2 + ["wrong"] * 5 + [PASSWORD]
    statuses = [
        lab.client.post("/api/v1/session", json={"name": "tech", "password": p}).status_code
        for p in guesses
    ]
    assert statuses == [200] * 2 + [401] * 5 + [429]
    stored = b"".join(path.read_bytes() for path in lab.store.folder.glob("scope.sqlite*"))
    assert PASSWORD.encode() not in stored
    assert lab.token.encode() not in stored


def test_tls_takes_two_settings_and_clear_text_stays_on_loopback(process, tmp_path):
    with pytest.raises(ScopeError, match="clear text"):
        Network("0.0.0.0", 0, None, None, False, None, False)
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "both.pem"
    )
    process.start("--tls-cert", pem, "--tls-key", pem, verify=trust, command=NOT_ANALYSING)
    assert process.url.startswith("https")
    patient = {"patient_id": "SECRET-1", "patient_name": "SECRET, Ama", "birth_date": "1984-03-09"}
    process.post("/scans", {"specimen_id": "SECRET-SPECIMEN", **patient})
    process.post("/scans", {"specimen_id": "", **patient}, status=422)
    process.get("/scans?specimen_id=SECRET-SPECIMEN")
    metrics = process.client.get(
        "/metrics", headers={"Authorization": f"Bearer {process.token}"}
    ).text
    assert 'scope_scans{state="waiting_for_slide"} 1' in metrics
    for text in (metrics, process.log.read_text()):
        assert "SECRET" not in text
        assert patient["birth_date"] not in text
        assert process.token not in text


def test_schemathesis_finds_no_5xx_and_nothing_outside_the_document(process, tmp_path):
    with stopped_daemon(process.folder) as scans:
        scan_id, _ = store_scan(scans, percent=1, red_cells=20_000)
    process.start(sensor="128x128", command=NOT_ANALYSING)
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.scan_id" = "{scan_id}"\n')
    checks = (
        "not_a_server_error,status_code_conformance,"
        "content_type_conformance,response_schema_conformance"
    )
    # A made-up destination would be sent to, and a revoked token would end the run.
    done = subprocess.run(
        [
            TOOLS / "st",
            "run",
            f"{process.url}/openapi.json",
            "-H",
            f"Authorization: Bearer {process.token}",
            "--checks",
            checks,
            "--phases",
            "fuzzing",
            "--max-examples",
            os.environ.get("FUZZ_EXAMPLES", "8"),
            "--seed",
            "1",
            "--suppress-health-check",
            "all",
            "--exclude-operation-id",
            "set_destination",
            "--exclude-operation-id",
            "revoke_token",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]


def test_a_generated_client_orders_a_scan_and_reads_a_result(process, tmp_path):
    with stopped_daemon(process.folder) as scans:
        scan_id, _ = store_scan(scans, percent=5)
    (tmp_path / "api.json").write_text(
        json.dumps(process.start(command=NOT_ANALYSING).client.get("/openapi.json").json())
    )
    (tmp_path / "config.yml").write_text(
        "post_hooks: []\ncontent_type_overrides:\n  application/problem+json: application/json"
    )
    generate = "generate --path api.json --config config.yml --meta none --output-path client"
    subprocess.run(
        [TOOLS / "openapi-python-client", *generate.split()],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    script = f"""
from client import AuthenticatedClient, models
from client.api.scans import create_scan, get_result
client = AuthenticatedClient({process.url!r}, {process.token!r}, httpx_args={{"trust_env": False}})
print(create_scan.sync(client=client, body=models.NewScan(specimen_id="G-1")).state)
print(get_result.sync({scan_id!r}, client=client).outcome)
"""
    assert subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split() == ["waiting_for_slide", "detected"]
