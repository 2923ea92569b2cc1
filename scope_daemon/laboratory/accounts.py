"""Accounts and their tokens, as an administrator manages them."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, StrictBool
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.actions import Role
from scope_daemon.errors import ConflictError, NotFoundError
from scope_daemon.laboratory.changes import Change
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.credentials import (
    CREDENTIALS,
    Caller,
    Password,
    account_named,
    hash_password,
    issue,
)
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Account, Credential
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input, Name

ACCOUNT_NAME = r"^\w[\w.@-]{0,63}$"


def _well_formed(name: str) -> str:
    if not re.fullmatch(ACCOUNT_NAME, name := name.strip()):
        raise ValueError("use up to 64 letters and digits, and a dot or a hyphen for a space")
    return name


class AccountView(BaseModel, from_attributes=True):
    name: str
    role: Role
    disabled: bool


class NewAccount(Input):
    name: Annotated[
        str, AfterValidator(_well_formed), Field(json_schema_extra={"pattern": ACCOUNT_NAME})
    ]
    role: Role
    password: Password | None = None


class AccountChange(Change):
    role: Role | None = None
    password: Password | None = None
    disabled: StrictBool | None = None


class NewToken(Input):
    account: Name
    label: Name


class TokenView(BaseModel, from_attributes=True):
    id: str
    account: str
    label: str
    created_at: datetime


class IssuedToken(TokenView):
    token: str
    """Shown this once."""


def _account(session: Session, name: str) -> Account:
    if (account := account_named(session, name)) is None:
        raise NotFoundError("There is no account with this name.")
    return account


def list_accounts(lab: Laboratory) -> list[AccountView]:
    with lab.store.read() as session:
        return [
            AccountView.model_validate(row)
            for row in session.scalars(select(Account).order_by(Account.name))
        ]


def create_account(lab: Laboratory, body: NewAccount, caller: Caller) -> AccountView:
    account = Account(
        name=body.name, role=body.role, password_hash=body.password and hash_password(body.password)
    )
    with lab.store.write() as session:
        if namesake := account_named(session, body.name):
            raise ConflictError(f"There is an account '{namesake.name}' already.", field="name")
        session.add(account)
        audit(session, caller.name, "create account", account=body.name, role=body.role)
    return AccountView.model_validate(account)


def change_account(lab: Laboratory, name: str, body: AccountChange, caller: Caller) -> AccountView:
    changes = body.model_dump(exclude_none=True, exclude={"password"})
    hashed = body.password and hash_password(body.password)
    with lab.store.write() as session:
        account = _account(session, name)
        body.require_unchanged(AccountView.model_validate(account).model_dump(mode="json"))
        if account.name == caller.name and (body.disabled or body.role not in (None, caller.role)):
            raise ConflictError(
                "Another administrator must disable or demote you, so that one is always left."
            )
        before = {key: getattr(account, key) for key in changes}
        for key, value in changes.items():
            setattr(account, key, value)
        account.password_hash = hashed or account.password_hash
        if hashed or body.disabled:
            session.execute(
                delete(Credential).filter_by(account=account.name).where(Credential.kind != "token")
            )
        audit(
            session,
            caller.name,
            "change account",
            account=account.name,
            new_password=bool(hashed),
            before=before,
            **changes,
        )
        touch(session, CREDENTIALS)
    return AccountView.model_validate(account)


def list_tokens(lab: Laboratory) -> list[TokenView]:
    with lab.store.read() as session:
        return [
            TokenView.model_validate(row)
            for row in session.scalars(select(Credential).filter_by(kind="token"))
        ]


def create_token(lab: Laboratory, body: NewToken, caller: Caller) -> IssuedToken:
    with lab.store.write() as session:
        credential, secret = issue(
            session, _account(session, body.account).name, "token", body.label
        )
        audit(session, caller.name, "issue token", **body.model_dump())
    return IssuedToken(**TokenView.model_validate(credential).model_dump(), token=secret)


def revoke_token(lab: Laboratory, token_id: str, caller: Caller) -> None:
    with lab.store.write() as session:
        if not (token := session.scalar(select(Credential).filter_by(id=token_id, kind="token"))):
            raise NotFoundError("There is no token with this id.")
        session.delete(token)
        audit(session, caller.name, "revoke token", account=token.account, label=token.label)
        touch(session, CREDENTIALS)
