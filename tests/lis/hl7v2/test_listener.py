import socket
import ssl
from contextlib import ExitStack, closing

import hl7
import pytest
import trustme
from hl7.client import MLLPClient

from scope_daemon.lis.hl7v2 import listener
from tests.support.daemons import NOT_ANALYSING
from tests.support.messages import ORM, orm
from tests.support.receivers import free_port

SENDER = {"application": "LIS", "facility": "LAB", "address": "127.0.0.1"}


@pytest.fixture
def address(lab):
    server = listener.Listener(lab.core, "127.0.0.1", 0, None)
    server.start()
    yield server.server_address
    server.stop()


@pytest.fixture
def send(lab, address):
    lab.call("PATCH", "/settings", {"hl7_senders": [SENDER]})
    return lambda text: code(address, text)


def code(address, text):
    with MLLPClient(*address) as client:
        return hl7.parse(client.send_message(text).decode().strip("\x0b\x1c\r"))["MSA.F1"]


def states(lab):
    return [(scan["specimen_id"], scan["state"]) for scan in lab.get("/scans")["items"]][::-1]


def test_only_named_senders_are_heard(lab, address):
    with closing(socket.create_connection(address)) as unnamed:
        assert unnamed.recv(1) == b""
    lab.call("PATCH", "/settings", {"hl7_senders": [SENDER | {"facility": None}]})
    assert [code(address, text) for text in (ORM, "hello", ORM.replace("|LAB|", "||"))] == [
        "AR",
        "AR",
        "AA",
    ]


@pytest.mark.parametrize("cancel", ["ORC|CA|O-1", "ORC|DC|o-1|S-1", "ORC|CA||S-1"])
def test_an_order_is_safe_to_repeat_and_can_be_cancelled_and_placed_again(lab, send, cancel):
    again = ORM.replace("M-1", "M-2")
    assert [send(ORM), send(ORM), send(again), send(ORM.replace("P-1", "P-2"))] == [
        *["AA"] * 3,
        "AE",
    ]
    assert states(lab) == [("S-1", "waiting_for_slide")]
    assert [send(orm(cancel)), send(orm(cancel)), send(ORM)] == ["AA"] * 3
    assert states(lab) == [("S-1", "cancelled")]
    assert send(ORM.replace("M-1", "M-3")) == "AA"
    assert states(lab) == [("S-1", "cancelled"), ("S-1", "waiting_for_slide")]


def test_a_cancel_of_something_else_cancels_nothing(lab, send):
    lab.post("/scans", {"specimen_id": "S-2", "order_number": "O-2"})
    assert send(ORM) == "AA"
    for other in (["ORC|CA|O-2"], ["ORC|CA|O-1", "OBR|1|O-1||HB"], ["PID|1||P-2", "ORC|CA|O-1"]):
        assert send(orm(*other)) == "AE"
    assert {state for _, state in states(lab)} == {"waiting_for_slide"}


def test_a_change_mends_what_it_gives_and_keeps_the_rest(lab, send):
    assert [send(ORM), send(orm("PID|1||P-1||Test^Ada", "ORC|XO|O-1||||||||||D-2"))] == ["AA"] * 2
    (scan,) = lab.get("/scans")["items"]
    keys = "specimen_id", "patient_name", "requester", "test_code"
    assert [scan["order"][key] for key in keys] == ["S-1", "Test, Ada", "D-2", "32700-7"]
    assert scan["order"]["patient_id_issuer"]["name"] == "LAB"
    for other in ("P-2", "P-1^^^ELSEWHERE"):
        assert send(orm(f"PID|1||{other}", "ORC|XO|O-1")) == "AE"


def test_several_tests_of_a_specimen_make_one_scan_and_a_message_is_all_or_none(lab, send):
    lab.call("PATCH", "/settings", {"order_codes": ["THIN", "THICK"]})
    groups = [f"ORC|NW|A-1|A-1\rOBR|1|A-1|A-1|^^^{c}^{c}" for c in ("HB", "THIN", "THICK")]
    assert send(orm("PID|1||^^^HOSP", *groups).replace("|2.5", "|2.3.1")) == "AA"
    assert send(orm("ORC|NW|B-1", "ORC|CA|unknown")) == "AE"
    assert states(lab) == [("A-1", "waiting_for_slide")]


def test_half_sent_messages_lock_nobody_out(address, send, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 3)
    with ExitStack() as stack:
        for _ in range(8):
            stuck = stack.enter_context(MLLPClient(*address))
            stuck.send_message(ORM)
            stuck.socket.sendall(b"\x0bMSH|")
        assert send(ORM) == "AA"


def test_the_listener_can_speak_clear_text_beside_https(process, tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust := ssl.create_default_context())
    options = "--tls-cert", pem, "--tls-key", pem, "--mllp-clear-text", "--mllp-port"
    process.start(*options, port := free_port(), verify=trust, command=NOT_ANALYSING)
    process.call("PATCH", "/settings", {"hl7_senders": [SENDER]})
    assert (process.url[:6], code(("127.0.0.1", port), ORM)) == ("https:", "AA")


def test_the_listener_speaks_tls(lab):
    authority, ours = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(ours)
    authority.configure_trust(theirs := ssl.create_default_context())
    lab.call("PATCH", "/settings", {"hl7_senders": [SENDER]})
    server = listener.Listener(lab.core, "127.0.0.1", 0, ours)
    server.start()
    with ExitStack() as stack:
        stack.callback(server.stop)
        client = stack.enter_context(MLLPClient(*server.server_address))
        client.socket = theirs.wrap_socket(client.socket, server_hostname="127.0.0.1")
        assert b"MSA|AA|M-1" in client.send_message(ORM)


def test_an_order_that_a_damaged_store_cannot_take_is_not_called_wrong(lab, send):
    lab.store._damaged = True
    assert send(ORM) == "AR"
