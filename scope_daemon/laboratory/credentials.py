"""Passwords, tokens and sign-ins: making them, and knowing a caller by them."""

import hashlib
import secrets
import threading
import time
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import StringConstraints
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.actions import Role
from scope_daemon.files import replacing
from scope_daemon.storage.store import Store
from scope_daemon.storage.tables import Account, Credential
from scope_daemon.storage.trail import audit
from scope_daemon.text import fold

FIRST_ACCOUNT, TOKEN_FILE = "admin", "admin.token"
LIFETIME_S = {"token": None, "session": 12 * 3600, "link": 24 * 3600}
CREDENTIALS = "credentials"
"""The store's topic for a change to them, or to an account."""
Password = Annotated[str, StringConstraints(min_length=10, max_length=256)]
CredentialKind = Literal["token", "session", "link"]
_hasher = PasswordHasher()
_hashing = threading.Semaphore(2)
"""A hash takes 64 MB, so a flood of sign-ins must queue."""


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    credential: str


def account_named(session: Session, name: str) -> Account | None:
    """Letter case makes no other name. Where release 0.1.0 stored both, each keeps its spelling."""
    alike = select(Account).where(func.fold(Account.name) == fold(name))
    return session.scalar(alike.order_by(Account.name != name, Account.name).limit(1))


def hash_password(password: str) -> str:
    with _hashing:
        return _hasher.hash(password)


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex())


def password_fits(account: Account | None, password: str) -> bool:
    """An unknown name takes as long to refuse as a wrong password."""
    known = account.password_hash if account and not account.disabled else None
    against = known or _decoy()
    try:
        with _hashing:
            return _hasher.verify(against, password) and known is not None
    except VerificationError:
        return False


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    session: Session, account: str, kind: CredentialKind, label: str = ""
) -> tuple[Credential, str]:
    secret, lifetime_s, now = secrets.token_urlsafe(32), LIFETIME_S[kind], time.time()
    session.execute(delete(Credential).where(Credential.expires_at < now))
    credential = Credential(
        id=secrets.token_hex(8),
        digest=_digest(secret),
        kind=kind,
        account=account,
        label=label,
        created_at=now,
        expires_at=lifetime_s and now + lifetime_s,
    )
    session.add(credential)
    return credential, secret


class Credentials:
    """Looks callers up, and remembers them until any account or credential changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[tuple[str, CredentialKind], tuple[Caller, float, float | None]] = {}
        store.watchers.append(self._notice)

    def _notice(self, topics: set[str]) -> None:
        if CREDENTIALS in topics:
            self._known = {}

    def caller(self, secret: str, kind: CredentialKind) -> Caller | None:
        key, known = (_digest(secret), kind), self._known
        if key not in known:
            query = (
                select(Credential, Account)
                .join(Account)
                .where(Credential.digest == key[0], Credential.kind == kind)
            )
            with self._store.read() as session:
                if not (row := session.execute(query.where(~Account.disabled)).first()):
                    return None
                credential, account = row
                known[key] = (
                    Caller(account.name, Role(account.role), credential.id),
                    credential.created_at,
                    credential.expires_at,
                )
        caller, created_at, expires_at = known[key]
        # A clock that was set back must not make a sign-in last for years.
        return caller if expires_at is None or created_at - 60 <= time.time() < expires_at else None


def bootstrap(store: Store) -> str | None:
    """Make sure that an administrator can get in. Returns a one-time code if none has a password.

    Deleting the token's file and restarting is the way back in for a lab that is locked out.
    """
    path = store.folder / TOKEN_FILE
    with store.write() as session:
        lost = not path.exists() or session.get(Account, FIRST_ACCOUNT) is None
        if lost:
            account = session.merge(
                Account(name=FIRST_ACCOUNT, role=Role.administrator, disabled=False)
            )
            session.execute(delete(Credential).filter_by(account=account.name, label=TOKEN_FILE))
            _, token = issue(session, account.name, "token", TOKEN_FILE)
            audit(session, "daemon", "issue token", account=account.name)
        session.execute(delete(Credential).filter_by(kind="link"))
        settled = (
            select(Account)
            .filter_by(role=Role.administrator, disabled=False)
            .where(Account.password_hash.is_not(None))
        )
        code = (
            issue(session, FIRST_ACCOUNT, "link")[1]
            if lost or not session.scalar(settled)
            else None
        )
    if lost:
        with replacing(path) as draft:
            draft.touch(0o600)
            draft.write_text(token + "\n", encoding="ascii")
    return code
