"""Send one report to one destination, and read the answer."""

import hmac
import json
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache

import httpx2

from scope_daemon.clinical.orders import Links
from scope_daemon.clinical.report import Report
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.destinations import Destination
from scope_daemon.lis.fhir import answers
from scope_daemon.lis.fhir.elements import MEDIA_TYPE
from scope_daemon.lis.fhir.results import bundle
from scope_daemon.lis.hl7v2 import acknowledgements, mllp
from scope_daemon.lis.hl7v2.results import oru
from scope_daemon.lis.hl7v2.syntax import Message

TIMEOUT_S = 20.0
MAX_ANSWER_BYTES = 4 << 20


class RefusedError(ScopeError):
    """The destination is there, but will not take this message. It may take others."""


@lru_cache(maxsize=16)
def trusting(ca_pem: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=ca_pem)
    except (ssl.SSLError, TypeError, ValueError):
        raise ScopeError("ca_pem is not a certificate in PEM form.", field="ca_pem") from None


def _as_hl7(to: Destination, report: Report, earlier: Sequence[Report], message_id: str) -> None:
    host = (to.url.host or "").strip("[]")
    with ExitStack() as stack:
        connection = stack.enter_context(
            socket.create_connection((host, to.url.port or 0), TIMEOUT_S)
        )
        if to.url.scheme == "mllps":
            connection = stack.enter_context(
                trusting(to.ca_pem).wrap_socket(connection, server_hostname=host)
            )
        mllp.send(connection, oru(report, message_id, to, earlier))
        content = mllp.receive(connection, bytearray(), TIMEOUT_S)
    if content is None:
        raise ScopeError("The connection was closed before an acknowledgement came.")
    reply = Message(content)
    code, answered = (reply.first("MSA").get(field) for field in (1, 2))
    if code not in ("AA", "CA"):
        raise RefusedError(f"The answer was {code or 'no ACK'}: {acknowledgements.reason(reply)}")
    if answered != message_id:
        raise ScopeError("The acknowledgement was for another message.")


def _by_http(to: Destination, body: bytes, headers: dict[str, str]) -> bytes:
    headers |= {"Authorization": to.authorization} if to.authorization else {}
    answer, deadline = bytearray(), time.monotonic() + TIMEOUT_S
    # A proxy from the environment, or a redirect, would take results where nobody sent them.
    with (
        httpx2.Client(verify=trusting(to.ca_pem), timeout=TIMEOUT_S, trust_env=False) as client,
        client.stream("POST", str(to.url), content=body, headers=headers) as response,
    ):
        for part in response.iter_bytes():
            answer += part
            if len(answer) > MAX_ANSWER_BYTES or time.monotonic() > deadline:
                break
    if not response.is_success:
        said = answers.reason(bytes(answer)) or answer[:300].decode(errors="replace")
        raise RefusedError(f"The answer was HTTP {response.status_code}. {said}".strip())
    return bytes(answer)


def _as_fhir(to: Destination, report: Report, earlier: Sequence[Report], message_id: str) -> None:
    if report.order.links and not to.keeps_orders:
        whole = {k: link for k, link in report.order.links if link and link.startswith("http")}
        order = report.order.model_copy(update={"links": Links(**whole)})
        report = report.model_copy(update={"order": order})
    body = json.dumps(bundle(report, message_id, to, earlier)).encode()
    headers = {"Content-Type": MEDIA_TYPE, "Accept": MEDIA_TYPE, "Idempotency-Key": message_id}
    if why := answers.why_not_stored(_by_http(to, body, headers)):
        raise RefusedError(why)


def _as_webhook(to: Destination, report: Report, _: Sequence[Report], message_id: str) -> None:
    body, now = report.model_dump_json().encode(), str(int(time.time()))
    signed = f"{message_id}.{now}.".encode() + body
    headers = {
        "Content-Type": "application/json",
        "Scope-Message-Id": message_id,
        "Scope-Timestamp": now,
        "Scope-Signature": hmac.digest((to.secret or "").encode(), signed, "sha256").hex(),
    }
    _by_http(to, body, headers)


def deliver(to: Destination, reports: Sequence[Report], message_id: str) -> None:
    """Send the last of a scan's `reports`. Returns only if the destination has taken it."""
    send = {"hl7": _as_hl7, "fhir": _as_fhir, "webhook": _as_webhook}[to.kind]
    try:
        send(to, reports[-1], reports[:-1], message_id)
    except (OSError, httpx2.HTTPError) as error:
        raise ScopeError(
            f"The destination cannot be reached: {str(error) or type(error).__name__}."
        ) from None
