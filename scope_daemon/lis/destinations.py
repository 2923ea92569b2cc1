"""Add, change and remove destinations."""

from pydantic import AnyUrl
from sqlalchemy import select

from scope_daemon.errors import ConflictError, NotFoundError, ScopeError
from scope_daemon.laboratory.changes import Change
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.deliveries import RETRY, WAITING, destinations_in, drop_in
from scope_daemon.laboratory.destinations import Destination
from scope_daemon.lis.codes import check_codes
from scope_daemon.storage import tables
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Delivery
from scope_daemon.storage.trail import audit

SECRETS = {"authorization": "Authorization header", "secret": "secret"}


class ShownDestination(Destination):
    """It can be sent back as it was given. A secret that is null is kept, and "" clears one."""

    has_authorization: bool = False
    has_secret: bool = False


class DestinationChange(Change, ShownDestination):
    pass


def _shown(to: Destination) -> ShownDestination:
    flags = {f"has_{key}": bool(getattr(to, key)) for key in SECRETS}
    return ShownDestination.model_validate(to.model_dump(exclude=set(SECRETS)) | flags)


def _server(url: AnyUrl) -> tuple[object, ...]:
    return url.scheme, url.host, url.port


def _secrets(wanted: Destination, old: Destination | None) -> dict[str, str | None]:
    """A stored secret is never passed on to another server, nor lost unseen."""
    used = {"hl7": (), "fhir": ("authorization",), "webhook": tuple(SECRETS)}[wanted.kind]
    secrets = {key: getattr(wanted, key) or None for key in SECRETS}
    for key in used:
        if old and getattr(old, key) and getattr(wanted, key) is None:
            if _server(old.url) != _server(wanted.url):
                raise ScopeError(
                    f"The address is another server's. Give the {SECRETS[key]} again, or clear it.",
                    field=key,
                )
            secrets[key] = getattr(old, key)
    return secrets


def _check(to: Destination) -> None:
    from scope_daemon.lis.transports import trusting

    check_codes(to)
    if to.kind == "webhook" and len(to.secret or "") < 16:
        raise ScopeError("A webhook needs a secret of 16 characters or more.", field="secret")
    if to.ca_pem:
        trusting(to.ca_pem)


def list_destinations(lab: Laboratory) -> dict[str, ShownDestination]:
    with lab.store.read() as session:
        return {name: _shown(to) for name, to in destinations_in(session).items()}


def set_destination(
    lab: Laboratory, name: str, wanted: DestinationChange, actor: str, only_new: bool
) -> ShownDestination:
    with lab.store.write() as session:
        known = destinations_in(session)
        if only_new and name.lower() in map(str.lower, known):
            raise ConflictError(f"There is a destination named {name} already.", field="name")
        old = known.get(name)
        wanted.require_unchanged(_shown(old).model_dump(mode="json") if old else {})
        settings = wanted.model_dump(mode="json", include=set(Destination.model_fields))
        settings |= _secrets(wanted, old)
        _check(to := Destination.model_validate(settings))
        session.merge(tables.StoredDestination(name=name, settings=settings))
        audit(session, actor, "set destination", name=name, url=str(to.url))
        touch(session, RETRY)
    return _shown(to)


def remove_destination(lab: Laboratory, name: str, actor: str, discard_waiting: bool) -> None:
    with lab.store.write() as session:
        if (row := session.get(tables.StoredDestination, name)) is None:
            raise NotFoundError("There is no destination with this name.")
        waiting = session.scalars(select(Delivery).filter_by(destination=name).where(WAITING)).all()
        if waiting and not discard_waiting:
            raise ConflictError(
                f"Results wait for this destination ({len(waiting)}). Mend it, or discard them."
            )
        for delivery in waiting:
            drop_in(session, delivery, actor)
        session.delete(row)
        audit(session, actor, "remove destination", name=name)
