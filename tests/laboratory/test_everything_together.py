"""Orders by every route, and whatever people then do, in any order and across restarts."""

import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from scope_daemon.clinical.actions import Action, Role
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.report import Signature
from scope_daemon.clinical.settings import Sender
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory import (
    amendments,
    analyses,
    intake,
    results,
    review,
    scanning,
    signoff,
    worklist,
)
from scope_daemon.laboratory.recovery import recover
from scope_daemon.laboratory.settings import SettingsChange, change_settings
from scope_daemon.lis.fhir.intake import take
from scope_daemon.lis.fhir.orders import ServiceRequest
from scope_daemon.lis.hl7v2.intake import answer
from scope_daemon.lis.spreadsheets.intake import place_all
from scope_daemon.lis.spreadsheets.worklists import read_worklist
from tests.support import bench
from tests.support.daemons import open_laboratory, stopped_daemon

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "20"))
WHO = ("rita", Role.reviewer)
NUMBERS = st.sampled_from(["LIS-1", "lis-1", " LIS-1 ", "LIS-2"])
PATIENTS = st.sampled_from(["P-1", "P-2", None])
SENDERS = [Sender(application="LIS", facility="LAB", address="127.0.0.1")]


def by_rest(lab, number, patient, serial):
    return intake.order_scan(lab, Order(specimen_id=number, patient_id=patient), *WHO)


def by_hl7(lab, number, patient, serial):
    message = (
        f"MSH|^~\\&|LIS|LAB|||20270102||ORM^O01|{serial}|P|2.5\rPID|1||{patient or ''}\r"
        f"ORC|NW|O-1|{number}\rOBR|1|O-1|{number}|32700-7\r"
    )
    if "\rMSA|AA|" not in answer(lab, SENDERS, message.encode())[0]:
        raise ScopeError


def by_fhir(lab, number, patient, serial):
    request = {"resourceType": "ServiceRequest", "status": "active", "intent": "order"}
    request["specimen"] = [{"identifier": {"value": number}}]
    request["subject"] = {"identifier": {"value": patient}} if patient else {}
    take(lab, ServiceRequest.model_validate(request), *WHO, None)


def by_csv(lab, number, patient, serial):
    content = f"specimen_id,patient_id\n{number},{patient or ''}\n".encode()
    place_all(lab, read_worklist(content, None), WHO[0], keep=True)


def is_open(scan):
    ended = scan.state in ("cancelled", "failed") or scan.report_version or scan.replaced_by
    return not ended


def decide(lab, scan, draw):
    cells = review.get_review(lab, scan.id, WHO[1]).cells[: draw(st.sampled_from([100, 100, 3]))]
    words = [draw(st.sampled_from(["rejected", "confirmed", "gametocyte", "unsure", None]))]
    words += [draw(st.sampled_from(["rejected", "confirmed"]))] * len(cells)
    decisions = [{"id": c.id, "decision": word} for c, word in zip(cells, words, strict=False)]
    change = review.CellDecisions(version=scan.review_version, decisions=decisions)
    review.decide(lab, scan.id, change, *WHO)


def sign(lab, scan, draw):
    view = review.get_review(lab, scan.id, WHO[1])
    outcome = next((name for name, why in view.signable.items() if not why), "inconclusive")
    signoff.sign(lab, scan.id, Signature(version=view.version, outcome=outcome, reason="x"), WHO[0])


DEEDS = {
    Action.start: lambda lab, s, _: scanning.start(lab, s.id, s.specimen_id, *WHO, Action.start),
    Action.resume: lambda lab, s, _: scanning.start(lab, s.id, s.specimen_id, *WHO, Action.resume),
    Action.decide: decide,
    Action.sign: sign,
    Action.open_correction: lambda lab, s, _: signoff.open_correction(lab, s.id, "x", *WHO),
    Action.discard_correction: lambda lab, s, _: signoff.discard_correction(lab, s.id, *WHO),
    Action.rescan: lambda lab, s, _: intake.rescan(lab, s.id, *WHO, control=False),
    Action.extend: lambda lab, s, _: scanning.extend(lab, s.id, s.specimen_id, 1, *WHO),
    Action.reanalyse: lambda lab, s, _: analyses.analyse_again(lab, s.id, WHO[0]),
    Action.amend: lambda lab, s, draw: amendments.amend(
        lab, s.id, amendments.Amendment(patient_id=draw(PATIENTS)), *WHO
    ),
    Action.cancel: lambda lab, s, _: scanning.cancel(lab, s.id, *WHO),
    Action.void: lambda lab, s, _: signoff.void(lab, s.id, "x", WHO[0]),
}


class LaboratoryDay(RuleBasedStateMachine):
    def __init__(self, template, done):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=template.parent), "data")
        self.lab, self.done = open_laboratory(shutil.copytree(template, self.folder)), done
        self.scans, self.reports, self.frozen, self.mended = {}, {}, {}, False

    def teardown(self):
        self.lab.store.close()
        shutil.rmtree(self.folder)

    def listed(self):
        page = worklist.list_scans(self.lab, worklist.ScanQuery(limit=500), WHO[1])
        return {scan.id: scan for scan in page.items}

    @initialize(patient=PATIENTS, deeds=st.integers(0, 3), data=st.data())
    def begin_with_a_scanned_slide(self, patient, deeds, data):
        order = Order(specimen_id="LIS-1", patient_id=patient, fields=1)
        intake.order_scan(self.lab, order, *WHO, slide_loaded=True)
        self.work(percent=8, fails=False)
        for action in [Action.decide, Action.sign, Action.open_correction][:deeds]:
            self.holds()
            self.act(*self.scans.values(), action, data.draw)

    @rule(route=st.sampled_from([by_rest, by_hl7, by_fhir, by_csv]), number=NUMBERS, who=PATIENTS)
    def order(self, route, number, who):
        def patients(scans, wanted):
            same = (s for s in scans.values() if s.specimen_id.upper() == number.strip().upper())
            return {scan.order.patient_id for scan in same if wanted(scan)}

        taken = who and patients(self.scans, is_open) - {who, None}
        try:
            route(self.lab, number, who, self.done.total())
        except ScopeError:
            assert self.listed() == self.scans
            assert taken or route is by_hl7
            self.done["refused order"] += 1
        else:
            # A list imported again, or a message sent again, may mean a scan that has ended.
            counts = {by_csv: bool, by_hl7: lambda s: s.state != "cancelled"}.get(route, is_open)
            standing = patients(self.listed(), counts)
            assert standing
            assert not who or who in standing or route in (by_csv, by_hl7)
            self.done[route.__name__] += 1

    def act(self, scan, action, draw):
        offered = action in scan.actions
        try:
            DEEDS[action](self.lab, scan, draw)
        except ScopeError:
            assert self.listed() == self.scans
            assert not offered or action not in ("decide", "sign", "void", "cancel")
        else:
            assert offered or scan.state == "cancelled"
            assert not (action == "sign" and scan.replaced_by)
            self.mended = action in ("amend", "discard_correction")
            self.done[action] += 1

    @rule(data=st.data(), times=st.integers(1, 4))
    def do_what_is_offered(self, data, times):
        for _ in range(times):
            offers = [(s, a) for s in self.scans.values() for a in DEEDS if a in s.actions]
            if offers:
                self.act(*data.draw(st.sampled_from(offers)), data.draw)
                self.holds()

    @rule(data=st.data(), action=st.sampled_from(list(DEEDS)))
    def try_anything(self, data, action):
        self.act(data.draw(st.sampled_from(list(self.scans.values()))), action, data.draw)

    @rule(percent=st.sampled_from([0, 8]), fails=st.sampled_from([False, False, True]))
    def work(self, percent, fails):
        if job := scanning.current_job(self.lab):
            bench.record(self.lab, 1 if job.plan.target_cells else None)
        if fails and (work := analyses.next_work(self.lab)):
            analyses.give_up(self.lab, work, "A fault.")
        bench.analyse(self.lab, percent)

    @rule()
    def restart(self):
        self.lab.store.close()
        recover(lab := open_laboratory(self.folder))
        self.lab, now = lab, self.listed()
        for scan in self.scans.values():
            assert now[scan.id] == scan or scan.state in ("scanning", "interrupted", "analysing")
            assert now[scan.id].state != "scanning"

    @invariant()
    def holds(self):
        before, self.scans = self.scans, self.listed()
        for number in ("LIS-1", "LIS-2"):
            same = [scan for scan in self.scans.values() if scan.specimen_id.upper() == number]
            assert len({scan.order.patient_id for scan in same if is_open(scan)}) <= 1
            unscanned = [s for s in same if s.status is None and is_open(s)]
            assert sum(scan.state != "analysing" for scan in unscanned) <= 1
        assert sum(scan.state == "scanning" for scan in self.scans.values()) <= 1
        for scan in self.scans.values():
            was = before.get(scan.id, scan).order.patient_id
            assert was in (None, scan.order.patient_id) or self.mended
            if scan.replaced_by:
                assert self.scans[scan.replaced_by].state not in ("cancelled", "failed")
            if scan.report_version and scan != before.get(scan.id):
                self.check_signed(scan)
        self.mended = False

    def check_signed(self, scan):
        reports, earlier = results.get_versions(self.lab, scan.id), self.reports.get(scan.id, [])
        assert reports[: len(earlier)] == earlier
        view = review.get_review(self.lab, scan.id, WHO[1])
        decisions = {cell.id: cell.decision for cell in view.cells}
        if reports != earlier:
            self.reports[scan.id], self.frozen[scan.id] = reports, decisions
        assert scan.correcting or decisions == self.frozen[scan.id]
        if (last := reports[-1]).status != "voided":
            found = {"confirmed", "gametocyte"} & {*self.frozen[scan.id].values()}
            assert (last.outcome == "detected") == bool(found)
            assert last.parasitemia_percent is None or None not in self.frozen[scan.id].values()
            assert last.outcome != "not_detected" or {*self.frozen[scan.id].values()} == {
                "rejected"
            }
            assert scan.correcting or last.order.patient_id in (None, scan.order.patient_id)


def test_the_rules_hold_whatever_is_done(tmp_path):
    with stopped_daemon(tmp_path / "template") as lab:
        change_settings(lab, SettingsChange(enough_cells=1000), "admin")
    done = Counter()
    run_state_machine_as_test(
        lambda: LaboratoryDay(tmp_path / "template", done),
        settings=settings(max_examples=EXAMPLES, stateful_step_count=30),
    )
    assert {*DEEDS, "by_rest", "by_hl7", "by_fhir", "by_csv", "refused order"} <= done.keys()
