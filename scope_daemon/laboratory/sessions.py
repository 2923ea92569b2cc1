"""Signing a browser in and out, and a person's own password."""

from pydantic import BaseModel
from sqlalchemy import delete, update

from scope_daemon.clinical.actions import Role
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.credentials import (
    CREDENTIALS,
    Caller,
    account_named,
    hash_password,
    issue,
    password_fits,
)
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Account, Credential
from scope_daemon.storage.trail import audit

BY_LINK = "link"
"""The label of a sign-in by the printed link, until it has set a password."""


class Me(BaseModel, use_attribute_docstrings=True):
    name: str
    role: Role
    has_password: bool
    """Whether a new password needs the old one. After the printed link, it does not."""


def describe(lab: Laboratory, name: str, credential: str | None = None) -> Me:
    with lab.store.read() as session:
        account = session.get_one(Account, name)
        used = session.get(Credential, credential) if credential else None
        by_link = used is not None and (used.kind, used.label) == ("session", BY_LINK)
        known = bool(account.password_hash) and not by_link
        return Me(name=name, role=Role(account.role), has_password=known)


def check_password(lab: Laboratory, name: str, password: str, address: str) -> str | None:
    """Returns the name as its account spells it, if the password is right."""
    with lab.store.read() as session:
        account = account_named(session, name)
    if password_fits(account, password) and account:
        return account.name
    with lab.store.write() as session:
        # An unknown name may be a password typed in the wrong box.
        audit(session, account.name if account else "unknown", "wrong password", address=address)
    return None


def open_session(lab: Laboratory, name: str, by_link: bool) -> str:
    """Returns the sign-in's secret."""
    with lab.store.write() as session:
        audit(session, name, "sign in")
        return issue(session, name, "session", BY_LINK if by_link else "")[1]


def use_up(lab: Laboratory, caller: Caller) -> bool:
    """End a sign-in, or spend a link. False if that had been done already."""
    spent = delete(Credential).filter_by(id=caller.credential).where(Credential.kind != "token")
    with lab.store.write() as session:
        touch(session, CREDENTIALS)
        return session.scalar(spent.returning(Credential.id)) is not None


def set_password(lab: Laboratory, caller: Caller, password: str) -> None:
    """Ends the account's other sign-ins."""
    hashed = hash_password(password)
    with lab.store.write() as session:
        session.get_one(Account, caller.name).password_hash = hashed
        session.execute(
            delete(Credential)
            .filter_by(account=caller.name)
            .where(Credential.kind != "token", Credential.id != caller.credential)
        )
        session.execute(
            update(Credential).filter_by(id=caller.credential, kind="session").values(label="")
        )
        audit(session, caller.name, "change password")
        touch(session, CREDENTIALS)
