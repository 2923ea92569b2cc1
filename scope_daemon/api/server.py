"""Listen, run the daemon's threads, and stop them in order."""

import gc
import os
import socket
import ssl
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import structlog
import uvicorn

from scope_daemon.api.app import create_app
from scope_daemon.api.daemon import Daemon
from scope_daemon.api.logs import log_as_json
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.credentials import TOKEN_FILE, bootstrap
from scope_daemon.laboratory.destinations import is_loopback
from scope_daemon.lis.hl7v2.listener import Listener
from scope_daemon.workers.supervisor import Supervisor

MAX_CONNECTIONS = 1000


@dataclass(frozen=True)
class Network:
    host: str
    port: int
    tls_cert: Path | None
    tls_key: Path | None
    allow_clear_text: bool
    mllp_port: int | None
    mllp_clear_text: bool

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ScopeError("TLS needs both --tls-cert and --tls-key.")
        if not (self.tls() or self.allow_clear_text or is_loopback(self.host)):
            raise ScopeError(
                f"On {self.host}, patient data would cross the network in clear text. "
                "Give --tls-cert "
                "and --tls-key, or --allow-clear-text if something else encrypts it."
            )

    def tls(self) -> ssl.SSLContext | None:
        if not self.tls_cert:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            raise ScopeError(
                f"Cannot load {self.tls_cert} with the key {self.tls_key}: {error}."
            ) from None
        return context


class _Server(uvicorn.Server):
    daemon: Daemon

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ends event streams too, and lets the process return instead of dying by the signal."""
        self.should_exit = True
        self.daemon.streams.close()


def run(workers: Supervisor, network: Network) -> None:
    os.umask(0o077)
    log_as_json()
    daemon, lab, host = Daemon(workers), workers.lab, network.host
    with ExitStack() as stack:
        stack.callback(lab.store.close)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listening = stack.enter_context(
                socket.create_server((host, network.port), family=family, backlog=1024)
            )
            listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            mllp_tls = None if network.mllp_clear_text else network.tls()
            listener = network.mllp_port and Listener(lab, host, network.mllp_port, mllp_tls)
        except OSError as error:
            raise ScopeError(
                f"Cannot listen on {host}: {error.strerror}. Give another --port or --host."
            ) from None
        code = bootstrap(lab.store)
        stack.enter_context(daemon.running())
        if listener:
            listener.start()
            stack.callback(listener.stop)
        name = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        address = f"{'https' if network.tls_cert else 'http'}://{name}:{listening.getsockname()[1]}"
        print(f"Serving the {'simulated ' if lab.simulated else ''}microscope at {address}")
        print(f"The administrator's token is in {lab.store.folder / TOKEN_FILE}")
        if code:
            print(f"Sign a browser in, once: {address}/sign-in?code={code}")
        sys.stdout.flush()
        structlog.get_logger().info("started", simulated=lab.simulated, model=lab.model.sha256)
        config = uvicorn.Config(
            create_app(daemon),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=3,
            ssl_certfile=network.tls_cert,
            ssl_keyfile=network.tls_key,
        )
        server = _Server(config)
        server.daemon = daemon
        # A full collection would walk every module, and hold up all requests meanwhile.
        gc.freeze()
        server.run([listening])
