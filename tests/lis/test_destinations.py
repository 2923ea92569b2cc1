import pytest

from scope_daemon.laboratory.deliveries import destinations_in

FHIR = {"kind": "fhir", "url": "https://lis.example/fhir"}
HL7 = {"kind": "hl7", "url": "mllps://lis.example:2575"}


@pytest.mark.parametrize(
    ("settings", "field", "cause"),
    [
        (FHIR | {"url": "http://lis.example/fhir"}, "url", "clear text"),
        (HL7 | {"url": "mllp://lis.example:2575"}, "url", "clear text"),
        (FHIR | {"kind": "hl7"}, "url", "mllp"),
        (FHIR | {"kind": "webhook"}, "secret", "secret"),
        (FHIR | {"codes": {"research_use": None}}, "codes", "cannot be left out"),
        (FHIR | {"authorization": "a\r\nX: y"}, "authorization", "authorization"),
        (FHIR | {"ca_pem": "no"}, "ca_pem", "PEM"),
        (HL7 | {"form": "1"}, "form", "needs a provider"),
        (HL7 | {"only_mapped": True}, "codes", "must also give amendment"),
        (HL7 | {"time_zone": "Nowhere"}, "time_zone", "time_zone"),
    ],
)
def test_an_unsafe_destination_is_refused(lab, settings, field, cause):
    refusal = lab.call("PUT", "/destinations/lis", settings, status=422)
    assert cause in refusal["detail"]
    assert [error["field"] for error in refusal["errors"]] == [field]


def test_adding_a_destination_overwrites_none(lab):
    only_new = {"If-None-Match": "*"}
    lab.call("PUT", "/destinations/lis", FHIR, headers=only_new)
    for name in ("lis", "LIS"):
        lab.call("PUT", f"/destinations/{name}", HL7, headers=only_new, status=409)
    assert [each["kind"] for each in lab.get("/destinations").values()] == ["fhir"]


def test_a_header_is_neither_lost_unseen_nor_passed_to_another_server(lab):
    def stored():
        with lab.store.read() as session:
            return destinations_in(session)["lis"].authorization

    shown = lab.call("PUT", "/destinations/lis", FHIR | {"authorization": "Bearer x"})
    assert (shown["authorization"], shown["has_authorization"]) == (None, True)
    lab.call("PUT", "/destinations/lis", shown | {"url": "https://lis.example/r4"})
    moved = shown | {"url": "https://other.example/fhir"}
    assert "again" in lab.call("PUT", "/destinations/lis", moved, status=422)["detail"]
    assert stored() == "Bearer x"
    lab.call("PUT", "/destinations/lis", moved | {"authorization": ""})
    assert stored() is None
