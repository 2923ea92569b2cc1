import hmac
import json
import random
import ssl
import time

import hl7
import pytest
import trustme
from fhir.resources.R4B.bundle import Bundle
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.lis import hl7v2, outbox
from tests.support.daemons import stopped_daemon, until
from tests.support.receivers import Http, Mllp, free_port, receiver
from tests.support.stored import store_scan

NASTY = "é|^~\\&\\F\\ 1\r\n2"
TEST = {"test": True, "takes_research_use": True}
ORDER = {
    "patient_id": "P^1",
    "order_number": "O&1",
    "visit": "V1",
    "requester": "Ward 3",
    "collected_at": "2027-01-02T09:30:00+01:00",
}
DETECTED, NOT_DETECTED, INCONCLUSIVE = "260373001", "260415000", "419984006"
# From the R4 value sets observation-status and diagnostic-report-status, and HL7 tables 0085 and
# 0123.
STATUSES = {
    "preliminary": ("preliminary", "P", "P"),
    "final": ("final", "F", "F"),
    "corrected": ("corrected", "C", "C"),
    "voided": ("entered-in-error", "W", "X"),
}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(outbox, "TICK_S", 0.02)


def check(lab, scan_id, answer):
    """Both forms are valid, and say what the result says."""
    result, bundle = lab.get(f"/scans/{scan_id}/result"), lab.get(f"/scans/{scan_id}/fhir")
    fhir_status, obx_status, obr_status = STATUSES[result["status"]]
    Bundle.model_validate(bundle)
    assert bundle["type"] == "transaction"
    resources = {entry["fullUrl"]: entry["resource"] for entry in bundle["entry"]}
    (report,) = (r for r in resources.values() if r["resourceType"] == "DiagnosticReport")
    found = {
        o["code"]["coding"][0]["code"]: o
        for o in (resources[ref["reference"]] for ref in report["result"])
    }
    assert {r["status"] for r in (report, *found.values())} == {fhir_status}
    assert found["51587-4"]["valueCodeableConcept"]["coding"] == [
        {"system": "http://snomed.info/sct", "code": answer}
    ]
    assert (
        resources[report["specimen"][0]["reference"]]["identifier"][0]["value"]
        == result["specimen_id"]
    )
    assert resources[found["51587-4"]["device"]["reference"]]["resourceType"] == "Device"
    assert {"research_use", "simulated"} <= found.keys()
    assert ("amendment" in found) == (result["version"] > 1)

    text = lab.get(f"/scans/{scan_id}/hl7").decode()
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
    message = hl7.parse(text)
    rows = {str(obx[3][0][0]): obx for obx in message.segments("OBX")}
    assert (message["OBR.F3"], message["OBR.F25"], str(rows["51587-4"][5][0][0])) == (
        result["specimen_id"],
        obr_status,
        answer,
    )
    assert {str(obx[11]) for obx in rows.values()} == {obx_status}
    assert rows.keys() == found.keys()
    if answer == DETECTED:
        assert (
            float(str(rows["53556-7"][5]))
            == found["53556-7"]["valueQuantity"]["value"]
            == result["parasitemia_percent"]
        )
    else:
        assert "53556-7" not in found
    return report, message, resources


@pytest.mark.parametrize("order", [{}, ORDER])
def test_every_kind_of_result_is_valid_and_only_a_negative_reads_as_one(lab, order):
    unsure, invalid = lab.stored(NASTY, **order), lab.stored("I", red_cells=500, **order)
    for scan_id in (unsure, invalid):
        check(lab, scan_id, INCONCLUSIVE)
        lab.sign(scan_id, "inconclusive")
        check(lab, scan_id, INCONCLUSIVE)
    check(lab, scan_id := lab.stored(NASTY, percent=5, **order), DETECTED)
    lab.review(scan_id, lambda cell: True)
    lab.sign(
        scan_id,
        "detected",
        species=["falciparum", "vivax"],
        stages=["ring"],
        gametocytes=True,
        comment=NASTY,
    )
    report, message, _ = check(lab, scan_id, DETECTED)
    assert report["conclusion"].startswith(NASTY)
    assert message["NTE.F3"] == NASTY
    if order:
        assert [message[key] for key in ("PID.F3", "ORC.F2", "PV1.F19", "ORC.F12", "OBR.F7")] == [
            "P^1",
            "O&1",
            "V1",
            "Ward 3",
            "20270102083000+0000",
        ]
        assert (report["subject"]["identifier"]["value"], report["effectiveDateTime"]) == (
            "P^1",
            ORDER["collected_at"],
        )
    lab.review(scan_id)
    lab.sign(scan_id, "not_detected", reason="Precipitate")
    resources = check(lab, scan_id, NOT_DETECTED)[2].values()
    assert [r["status"] for r in resources if "53556-7" in json.dumps(r.get("code"))] == [
        "entered-in-error"
    ]
    lab.post(f"/scans/{scan_id}/void", {"reason": NASTY})
    check(lab, scan_id, INCONCLUSIVE)


@given(st.text('ab|^~\\&\r\n é"XF0D', min_size=1).filter(lambda text: text != '""'))
def test_any_text_comes_back_from_a_message(text):
    written = "MSH|^~\\&|A\r" + hl7v2.segment("NTE", {3: text, 4: "end"})
    assert hl7.parse(written)["NTE.F3"] == hl7v2.Message(written.encode()).get("NTE", 3) == text


def test_a_destination_gets_only_what_it_is_marked_for_in_its_own_codes(lab):
    with receiver(Mllp) as lis:
        base = {"kind": "hl7", "url": f"mllp://127.0.0.1:{lis.port}"}
        codes = {"outcome": {"system": "99DCT", "code": "32"}, "red_cells": None}
        lab.call("PUT", "/destinations/live", base)
        lab.call("PUT", "/destinations/research", {**base, "takes_research_use": True})
        lab.call(
            "PUT",
            "/destinations/test",
            {**base, **TEST, "receiving_facility": "LAB", "codes": codes},
        )
        for scan_id in (
            lab.stored(NASTY),
            lab.stored("real", simulated=False),
            lab.stored("control", control="negative"),
        ):
            lab.review(scan_id)
            lab.sign(scan_id, "not_detected")
        sent = sorted((row["specimen_id"], row["destination"]) for row in lab.get("/outbox"))
        assert sent == [("real", "research"), ("real", "test"), (NASTY, "test")]
        until(lambda: len(lis.received) == 3)
    (message,) = (m for m in lis.received if m["OBR.F3"] == NASTY)
    assert (message["MSH.F6"], message["OBX.F3.R1.C1"], message["OBX.F3.R1.C3"]) == (
        "LAB",
        "32",
        "99DCT",
    )
    assert "red_cells" not in str(message)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kind": "fhir", "url": "http://lis.example/fhir"}, "clear text"),
        ({"kind": "hl7", "url": "mllp://lis.example:2575"}, "clear text"),
        ({"kind": "hl7", "url": "https://lis.example"}, "mllp"),
        ({"kind": "webhook", "url": "https://lis.example"}, "secret"),
        (
            {"kind": "fhir", "url": "https://lis.example", "codes": {"research_use": None}},
            "cannot be left out",
        ),
        (
            {"kind": "fhir", "url": "https://lis.example", "authorization": "a\r\nX: y"},
            "authorization",
        ),
        ({"kind": "fhir", "url": "https://lis.example", "ca_pem": "no"}, "PEM"),
    ],
)
def test_an_unsafe_destination_is_refused(lab, settings, cause):
    assert cause in lab.call("PUT", "/destinations/lis", settings, status=422)["detail"]


def test_a_webhook_is_signed_and_fhir_goes_over_tls_with_its_own_credentials(lab):
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    secret = "s" * 16
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with receiver(Http, mood=lambda: "redirect") as hook, receiver(Http, tls=tls) as server:
        fhir = {
            "kind": "fhir",
            "url": f"https://127.0.0.1:{server.port}/",
            "authorization": "Basic eA==",
            **TEST,
        }
        lab.call(
            "PUT",
            "/destinations/hook",
            {"kind": "webhook", "url": f"http://127.0.0.1:{hook.port}/", "secret": secret, **TEST},
        )
        lab.call("PUT", "/destinations/fhir", fhir)
        assert secret not in json.dumps([lab.get("/destinations"), lab.get("/audit")])
        signed = lab.sign(lab.stored(), "inconclusive")
        stuck = until(
            lambda: (
                all((rows := lab.get("/outbox"))[n]["last_error"] for n in (0, 1))
                and {r["destination"]: r for r in rows}
            )
        )
        assert "307" in stuck["hook"]["last_error"]
        assert "CERTIFICATE" in stuck["fhir"]["last_error"]
        lab.call("DELETE", "/destinations/hook", status=409)
        hook.mood = lambda: "take"
        lab.call(
            "PUT",
            "/destinations/fhir",
            {**fhir, "authorization": None, "ca_pem": authority.cert_pem.bytes().decode()},
        )
        until(lambda: all(row["delivered_at"] for row in lab.get("/outbox")))
        lab.post(f"/outbox/{stuck['hook']['id']}/send")
        until(lambda: len(hook.received) == 2)
    (headers, body), (again, _) = hook.received
    expected = hmac.digest(
        secret.encode(),
        f"{headers['Scope-Message-Id']}.{headers['Scope-Timestamp']}.".encode() + body,
        "sha256",
    )
    assert (headers["Scope-Signature"], json.loads(body)) == (expected.hex(), signed)
    assert again["Scope-Message-Id"] == headers["Scope-Message-Id"]
    assert (server.received[0][0]["Authorization"], headers["Authorization"]) == (
        "Basic eA==",
        None,
    )


def test_200_results_arrive_in_order_through_every_trouble_and_kills(process):
    rng, port = random.Random(0), free_port()
    with stopped_daemon(process.folder) as scans:
        ids = [store_scan(scans, f"S{n}", red_cells=1000, fields=1, seed=n)[0] for n in range(100)]
    process.start().call(
        "PUT", "/destinations/lis", {"kind": "hl7", "url": f"mllp://127.0.0.1:{port}", **TEST}
    )
    for scan_id in ids:
        process.sign(scan_id, "inconclusive")
        process.sign(scan_id, "inconclusive", reason="Corrected")
    assert "cannot be reached" in until(lambda: process.get("/outbox")[0]["last_error"])
    moods = ["take"] * 40 + ["slow", "refuse", "refuse", "drop before", "drop after"]
    with receiver(Mllp, port, lambda: rng.choice(moods)) as lis:

        def hurried(condition):
            """As a technician who presses the button instead of waiting out the back-off."""

            def step():
                if (first := process.get("/outbox?limit=1")[0])["last_error"]:
                    process.client.post(
                        f"/api/v1/outbox/{first['id']}/send",
                        headers={"Authorization": f"Bearer {process.token}"},
                    )
                return condition(first)

            until(step)

        for count in (40, 110):
            hurried(lambda first, count=count: len(lis.received) >= count)
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
            process.start()
        hurried(lambda first: first["delivered_at"])
    arrivals = {}
    for message in lis.received:
        arrivals.setdefault(message["OBR.F3"], []).append((message["OBR.F25"], message["MSH.F10"]))
    assert len(lis.received) > len({message["MSH.F10"] for message in lis.received}) == 200
    for seen in arrivals.values():
        assert [status for status, _ in dict.fromkeys(seen)] == ["F", "C"]
        assert [status for status, _ in seen] == sorted(
            (status for status, _ in seen), reverse=True
        )
