"""A report, and what a reviewer puts to it. A new key needs a default, for old reports' sake."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from scope_daemon.clinical.by_eye import ByEye, Figures, Source
from scope_daemon.clinical.course import Course
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.result import Result
from scope_daemon.text import Input, Remark

Species = Literal["falciparum", "vivax", "ovale", "malariae", "knowlesi"]
AsexualStage = Literal["ring", "trophozoite", "schizont"]
Conclusion = Literal["detected", "not_detected", "inconclusive"]
Version = Annotated[
    int, Field(ge=0, description="The review's version that the reviewer has seen.")
]


class Signature(Input):
    version: Version
    outcome: Conclusion
    species: tuple[Species, ...] = ()
    """Empty means not determined."""
    stages: tuple[AsexualStage, ...] = ()
    gametocytes: bool = False
    comment: Remark | None = None
    reason: Remark | None = None
    """Needed to correct a signed result, unless the correction was opened with one."""
    by_eye: ByEye | None = None
    control_reason: Remark | None = None
    """Needed while a control stands failed."""
    single_reader_reason: Remark | None = None
    """Needed to sign without a second reader, where the laboratory asks for one."""


class Reason(Input):
    reason: Remark


class Readers(BaseModel, frozen=True):
    first: str
    second: str
    differing_cells: int
    differing_conclusions: tuple[str, ...]
    settled_by: str | None
    note: str | None


class Notification(BaseModel, frozen=True):
    told: str
    at: datetime
    by: str
    note: str | None


class Statement(BaseModel, frozen=True):
    key: str
    title: str
    text: str


class Report(Result, frozen=True):
    """A result, with its specimen and whatever a reviewer has put to it."""

    scan_id: str
    specimen_id: str
    order: Order
    operator: str | None
    scanned_at: datetime
    version: int = 0
    """0 until it is signed."""
    issued_at: datetime
    signed_by: str | None = None
    species: tuple[Species, ...] = ()
    stages: tuple[AsexualStage, ...] = ()
    gametocytes: bool = False
    comment: str | None = None
    reason: str | None = None
    best_cells: tuple[int, ...] = ()
    """The gallery's best confirmed cells at sign-off."""
    laboratory: str | None = None
    by_eye: ByEye | None = None
    figures_from: Source = "scan"
    sources: dict[Source, Figures] = Field(default_factory=dict)
    """What the scan and each film gave by itself, if a film was read by eye."""
    readers: Readers | None = None
    single_reader_reason: str | None = None
    control_reason: str | None = None
    course: Course | None = None
    """The patient's results up to this one, if there is an earlier one."""
    notifications: tuple[Notification, ...] = ()
    statements: tuple[Statement, ...] = ()
    """The keys from `by_eye` on, in words."""
