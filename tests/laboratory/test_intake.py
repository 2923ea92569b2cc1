import pytest

FULL = {"specimen_id": "LIS-3000", "patient_id": "P-1", "order_number": "O-1", "rbc_per_ul": 3e6}


def details(scan):
    return {key: scan["order"][key] for key in FULL}


def test_a_number_in_other_letters_is_the_same_specimen_with_one_patient_and_one_order(lab):
    typed = lab.post("/scans", {"specimen_id": "lis-3000"})
    ordered = lab.post("/scans", FULL)
    assert (ordered["id"], details(ordered)) == (typed["id"], FULL)
    for other in ({"patient_id": "P-2"}, {"rbc_per_ul": 4e6}, {"control": "negative"}):
        lab.post("/scans", {"specimen_id": " Lis-3000", **other}, status=409)
    assert lab.get("/scans?specimen_id=lis-3000")["items"] == [ordered]
    assert lab.get("/scans?number=o-1")["items"] == [ordered]
    lab.post(f"/scans/{typed['id']}/start", {"specimen_id": "lis-3000"})


def test_a_cancelled_specimen_entered_again_keeps_its_order_unless_the_patient_is_another(lab):
    lab.post(f"/scans/{lab.post('/scans', FULL)['id']}/cancel")
    again = lab.post("/scans", {"specimen_id": "lis-3000"})
    assert (again["state"], details(again)) == ("waiting_for_slide", FULL)
    lab.post(f"/scans/{again['id']}/cancel")
    reused = {"specimen_id": "LIS-3000", "patient_id": "P-2"}
    assert details(lab.post("/scans", reused)) == dict.fromkeys(FULL) | reused


@pytest.mark.parametrize("patient", ["P-2", None])
def test_a_number_is_taken_until_it_is_signed_and_then_inherits_nothing(lab, patient):
    first = lab.stored(red_cells=2000, fields=1, **FULL)
    lab.post("/scans", {"specimen_id": "LIS-3000", "patient_id": "P-2"}, status=409)
    lab.sign(first, "inconclusive")
    reused = {"specimen_id": "LIS-3000", "patient_id": patient}
    assert details(lab.post("/scans", reused)) == dict.fromkeys(FULL) | reused
    assert details(lab.get(f"/scans/{first}")) == FULL
    lab.post(f"/scans/{first}/rescan", status=409)


def test_a_rescan_keeps_the_patient_and_is_a_control_only_if_asked(lab):
    first = lab.stored(red_cells=2000, fields=1, control="negative", **FULL)
    another = {"specimen_id": "LIS-3000", "patient_id": "P-2", "replaces": first}
    lab.post("/scans", another, status=409)
    lab.post("/scans", another | {"specimen_id": "B"}, status=422)
    for body, control in (({"control": True}, "negative"), (None, None)):
        again = lab.post(f"/scans/{first}/rescan", body)
        assert (details(again), again["order"]["control"]) == (FULL, control)
        lab.post(f"/scans/{again['id']}/cancel")


def test_a_replaced_scan_cannot_be_signed_until_its_replacement_is_cancelled(lab):
    first = lab.stored(red_cells=2000, fields=1)
    second = lab.post("/scans", {"specimen_id": "s-1", "replaces": first})["id"]
    assert lab.get(f"/scans/{first}")["replaced_by"] == second
    assert "replaces" in lab.sign(first, "inconclusive", status=409)["detail"]
    lab.post(f"/scans/{second}/cancel")
    third = lab.post(f"/scans/{second}/rescan")["id"]
    assert lab.get(f"/scans/{first}")["replaced_by"] == third
    lab.post(f"/scans/{third}/cancel")
    assert lab.get(f"/scans/{first}")["replaced_by"] is None
    lab.sign(first, "inconclusive")


def test_a_number_is_looked_up_as_the_order_that_a_new_one_would_join(lab):
    def look_up(number):
        found = lab.get("/scans/lookup", params={"specimen_id": number})
        return found["specimen_id"], len(found["scans"]), found["unscanned"]

    assert look_up(" o-1 ") == ("o-1", 0, None)
    order = lab.post("/scans", FULL)
    assert look_up(" o-1 ") == ("LIS-3000", 1, order)
    second = lab.post("/scans", FULL | {"specimen_id": "LIS-3001"})
    assert look_up("O-1") == ("LIS-3001", 2, None)
    for scan in (second, order):
        lab.post(f"/scans/{scan['id']}/cancel")
    assert look_up("lis-3000") == ("LIS-3000", 0, None)
    lab.stored("DONE", red_cells=2000, fields=1)
    assert look_up("done") == ("DONE", 1, None)
