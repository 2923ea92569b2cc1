import hmac
import json
import random
import ssl
import time

import pytest
import trustme

from scope_daemon.lis import outbox
from tests.support.daemons import NOT_ANALYSING, stopped_daemon, until
from tests.support.messages import NASTY
from tests.support.receivers import Http, Mllp, free_port, receiver
from tests.support.stored import store_scan

TEST = {"test": True, "takes_research_use": True}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(outbox, "TICK_S", 0.02)
    monkeypatch.setattr(outbox, "PAUSE_S", 0)


def add(lab, kind, server, name="lis", host="127.0.0.1", **settings):
    url = f"{'mllp' if kind == 'hl7' else 'http'}://{host}:{server.port}"
    lab.call("PUT", f"/destinations/{name}", {"kind": kind, "url": url, **settings})


def delivered(lab):
    until(lambda: all(row["delivered_at"] for row in lab.get("/outbox")))


def test_a_destination_that_has_a_result_gets_what_follows_whatever_it_takes_now(lab):
    with receiver(Mllp) as lis:
        add(lab, "hl7", lis, **TEST)
        lab.sign(scan_id := lab.stored(), "inconclusive")
        delivered(lab)
        add(lab, "hl7", lis)
        add(lab, "hl7", lis, "other")
        lab.sign(scan_id, "inconclusive", reason="Comment")
        lab.post(f"/scans/{scan_id}/void", {"reason": "Wrong slide"})
        delivered(lab)
    assert [message["OBR.F25"] for message in lis.received] == ["F", "C", "X"]


def test_a_result_that_no_destination_takes_says_so_and_can_be_sent_later(lab):
    def why():
        return lab.get(f"/scans/{scan_id}/delivery")["unsent"]

    lab.review(control := lab.stored("control", control="negative"))
    lab.sign(control, "not_detected")
    lab.post(f"/scans/{(scan_id := lab.stored())}/send", status=409)
    lab.sign(scan_id, "inconclusive")
    assert why() == "No destination is set."
    with receiver(Mllp) as lis:
        add(lab, "hl7", lis, test=True)
        assert "research use" in lab.post(f"/scans/{scan_id}/send", status=409)["detail"]
        assert [row["scan_id"] for row in lab.get("/outbox/unsent")] == [scan_id]
        add(lab, "hl7", lis, **TEST)
        lab.post(f"/scans/{scan_id}/send")
        lab.post(f"/scans/{scan_id}/send", status=409)
        delivered(lab)
    assert (why(), lab.get("/outbox/unsent"), len(lis.received)) == (None, [], 1)


@pytest.mark.parametrize(
    ("mood", "cause"),
    [("sign in", "no transaction-response"), ("take a part", "400"), ("refuse", "No patient")],
)
def test_only_a_transaction_response_is_a_delivery(lab, mood, cause):
    with receiver(Http, mood=lambda: mood) as server:
        add(lab, "fhir", server, **TEST)
        lab.sign(lab.stored(), "inconclusive")
        assert cause in until(lambda: lab.get("/outbox")[0]["last_error"])
        assert lab.get("/outbox")[0]["delivered_at"] is None


def test_a_stuck_result_can_be_dropped_and_its_destination_removed(lab):
    with receiver(Mllp, mood=lambda: "refuse") as lis:
        add(lab, "hl7", lis, **TEST)
        lab.sign(scan_id := lab.stored(), "inconclusive")
        lab.sign(scan_id, "inconclusive", reason="Comment")
        until(lambda: lab.get("/outbox")[0]["last_error"])
        first, second = lab.get("/outbox")
        assert second["attempts"] == 0
        lab.call("DELETE", f"/outbox/{first['id']}", token=lab.token_for("technician"), status=403)
        lab.call("DELETE", f"/outbox/{first['id']}")
        until(lambda: lab.get("/outbox")[0]["last_error"])
        assert [row["id"] for row in lab.get("/outbox")] == [second["id"]]
        lab.call("DELETE", "/destinations/lis", status=409)
        lab.call("DELETE", "/destinations/lis?discard_waiting=true")
    assert (lab.get("/outbox"), len(lab.get("/outbox/unsent"))) == ([], 1)


def test_a_servers_own_ids_go_to_no_other_server(lab):
    with receiver(Http) as own, receiver(Http) as other:
        add(lab, "fhir", own, keeps_orders=True, **TEST)
        add(lab, "fhir", other, "other", "localhost", **TEST)
        lab.sign(lab.stored(links={"patient": "Patient/17"}), "inconclusive")
        delivered(lab)
    assert [b"Patient/17" in each.received[0][1] for each in (own, other)] == [True, False]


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
    process.start(command=NOT_ANALYSING).call(
        "PUT", "/destinations/lis", {"kind": "hl7", "url": f"mllp://127.0.0.1:{port}", **TEST}
    )
    for scan_id in ids:
        for version, reason in enumerate((None, "Corrected")):
            signature = {"version": version, "outcome": "inconclusive", "reason": reason}
            process.post(f"/scans/{scan_id}/sign", signature)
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
            process.start(command=NOT_ANALYSING)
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


def test_a_delivery_that_cannot_be_recorded_does_not_flood_its_destination(lab):
    def damage_the_store():
        lab.store._damaged = True
        return "take"

    with receiver(Mllp, mood=damage_the_store) as lis:
        add(lab, "hl7", lis, **TEST)
        lab.sign(lab.stored(red_cells=1000, fields=1), "inconclusive")
        until(lambda: lis.received)
        time.sleep(20 * outbox.TICK_S)
    assert len(lis.received) == 1
