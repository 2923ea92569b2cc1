"""Who is calling, and whether they may."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from scope_daemon.api.daemon import CHANGES_A_MINUTE, Daemon
from scope_daemon.clinical.actions import Role
from scope_daemon.laboratory.credentials import Caller

COOKIE = "scope_session"
_bearer = HTTPBearer(auto_error=False)


def refuse_other_origins(request: Request) -> None:
    """A browser sends our cookie along with requests from another port of the same host."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site", "none")
    if site not in ("same-origin", "none") or (
        origin and origin.partition("://")[2] != request.headers.get("host")
    ):
        raise HTTPException(403, "Pages of other origins may not use this sign-in.")


def identify(request: Request, token: str | None) -> Caller | None:
    daemon: Daemon = request.app.state.daemon
    if token:
        return daemon.credentials.caller(token, "token")
    if secret := request.cookies.get(COOKIE):
        refuse_other_origins(request)
        return daemon.credentials.caller(secret, "session")
    return None


async def is_still(caller: Caller, request: Request) -> bool:
    """For an answer that goes on for a long time, during which its token may be revoked."""
    bearer = await _bearer(request)
    return identify(request, bearer.credentials if bearer else None) == caller


def require_role(caller: Caller, least: Role) -> None:
    if not caller.role.covers(least):
        allowed = (role for role in Role if role.covers(least))
        raise HTTPException(403, f"This needs the role {' or '.join(allowed)}.")


def _at_least(least: Role) -> Callable[..., Awaitable[Caller]]:
    async def check(
        request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> Caller:
        caller = identify(request, bearer.credentials if bearer else None)
        if caller is None:
            raise HTTPException(
                401,
                "Sign in, or send a valid token as 'Authorization: Bearer TOKEN'.",
                {"WWW-Authenticate": "Bearer"},
            )
        require_role(caller, least)
        if request.method != "GET" and not request.app.state.daemon.changes.allow(caller.name):
            raise HTTPException(
                429,
                f"An account may make {CHANGES_A_MINUTE} changes a minute.",
                {"Retry-After": "60"},
            )
        return caller

    return check


Anyone = Annotated[Caller, Depends(_at_least(Role.lis))]
Technician = Annotated[Caller, Depends(_at_least(Role.technician))]
Reviewer = Annotated[Caller, Depends(_at_least(Role.reviewer))]
Administrator = Annotated[Caller, Depends(_at_least(Role.administrator))]
