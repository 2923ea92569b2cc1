import csv
import io
import json

LIST = b"Specimen ID,Patient ID,Ward\nS-1,P-1,3\nS-2,P-2,4\nPage 1 of 1\n"


def counts(reply):
    return reply["created"], reply["already_there"]


def test_a_preview_stores_nothing_and_says_what_the_import_does(lab):
    preview = lab.post("/worklist/preview", content=LIST)
    assert (counts(preview), preview["ignored_columns"]) == ((2, 0), ["Ward"])
    assert [row["text"] for row in preview["skipped"]] == ["Page 1 of 1"]
    assert lab.get("/scans")["items"] == []
    assert lab.post("/worklist", content=LIST, headers={"Content-Type": "text/csv"}) == preview


def test_a_second_import_adds_nothing_and_revives_nothing(lab):
    lab.post("/worklist", content=LIST)
    lab.post(f"/scans/{lab.get('/scans')['items'][0]['id']}/cancel")
    lab.sign(lab.stored("S-1"), "inconclusive")
    assert counts(lab.post("/worklist", content=LIST)) == (0, 2)
    assert counts(lab.post("/worklist", content=LIST + b"S-3\n")) == (1, 2)


def test_a_row_that_contradicts_the_worklist_is_named_and_nothing_is_imported(lab):
    lab.post("/scans", {"specimen_id": "s-2", "patient_id": "P-9"})
    for path in ("/worklist/preview", "/worklist"):
        assert "Line 3" in lab.post(path, content=LIST, status=409)["detail"]
    assert len(lab.get("/scans")["items"]) == 1


def test_the_caller_can_say_what_dates_mean(lab):
    content = b"Specimen ID,Collected\nS-1,02/01/2027 12:00Z\n"
    lab.post("/worklist", content=content, status=422)
    (row,) = lab.post("/worklist?dates=day_first", content=content)["rows"]
    assert row["order"]["collected_at"] == "2027-01-02T12:00:00Z"


def test_exported_results_keep_their_columns_and_hold_no_formula(lab):
    scan_id = lab.stored("=1+1", percent=5, patient_id="@A", patient_name="Test, Ada")
    lab.review(scan_id, lambda cell: True)
    lab.sign(scan_id, "detected", stages=["ring", "schizont"], comment='-2,"x"\n+3')
    (row,) = csv.DictReader(io.StringIO(lab.get("/results.csv").decode("utf-8-sig"), newline=""))
    assert [row[key] for key in ("specimen_id", "patient_id", "comment")] == [
        "'=1+1",
        "'@A",
        '\'-2,"x"\n+3',
    ]
    assert list(row).index("simulated") == 16
    assert [row[key] for key in ("stages", "severe", "operator", "patient_name")] == [
        "ring schizont",
        "True",
        "admin",
        "Test, Ada",
    ]
    assert row["ordered_at"][:19] <= row["scanned_at"][:19] <= row["issued_at"][:19]


def test_a_listed_order_is_stored_as_the_same_order_by_itself_is(lab):
    def stored(name):
        (scan,) = lab.get(f"/scans?number={name}-o&search={name}-p")["items"]
        (entry,) = lab.get(f"/audit?scan_id={scan['id']}")["items"]
        text = json.dumps([scan | {"id": 0, "created_at": 0}, entry | {"scan_id": 0, "at": 0}])
        return text.replace(name, "")

    keys = "specimen_id", "patient_id", "order_number"
    lab.post("/scans", {key: f"ALONE-{key[0]}" for key in keys})
    lab.post("/scans", {"specimen_id": "JOINED-s"})
    rows = [",".join(f"{name}-{key[0]}" for key in keys) for name in ("JOINED", "LISTED")]
    assert counts(lab.post("/worklist", content="\n".join([",".join(keys), *rows]))) == (1, 1)
    assert stored("LISTED") == stored("ALONE")
    assert lab.get("/scans?number=joined-o")["items"][0]["order"]["patient_id"] == "JOINED-p"
