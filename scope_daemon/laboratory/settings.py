"""Read and change the settings."""

from sqlalchemy.orm import Session

from scope_daemon.clinical.settings import SCAN_SIZE, Settings, require_negatives_possible
from scope_daemon.laboratory.changes import Change
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.storage.tables import Document
from scope_daemon.storage.trail import audit


class SettingsChange(Change, Settings):
    pass


def settings_in(session: Session, lab: Laboratory) -> Settings:
    """Only what was changed is stored, so the simulator's small defaults never reach a real rig."""
    changed = session.get(Document, "settings")
    if changed is None:
        return lab.defaults
    return Settings.model_validate(lab.defaults.model_dump() | changed.content)


def current_settings(lab: Laboratory) -> Settings:
    with lab.store.read() as session:
        return settings_in(session, lab)


def change_settings(lab: Laboratory, wanted: SettingsChange, actor: str) -> Settings:
    usual = lab.defaults.model_dump(mode="json")
    with lab.store.write() as session:
        before = settings_in(session, lab).model_dump(mode="json")
        wanted.require_unchanged(before)
        given = wanted.model_dump(mode="json", include=wanted.model_fields_set)
        changes = {key: value for key, value in given.items() if value != before[key]}
        after = Settings.model_validate(merged := before | changes)
        if SCAN_SIZE & changes.keys():
            require_negatives_possible(after, lab.cells_a_field)
        unusual = {key: value for key, value in merged.items() if value != usual[key]}
        session.merge(Document(name="settings", content=unusual))
        audit(session, actor, "change settings", **changes, before={k: before[k] for k in changes})
    return after
