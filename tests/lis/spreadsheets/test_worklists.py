import csv
import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.errors import ScopeError
from scope_daemon.lis.spreadsheets.worklists import read_worklist

CLEAN = "specimen_id,patient_id,rbc_per_ul\n007,Pé-1,4500000\n010,,\n"
HEADING = ["Specimen ID", "Patient ID", "RBC"]


def orders(content, *arguments):
    content = content.encode() if isinstance(content, str) else content
    return [row.order for row in read_worklist(content, *arguments).rows]


def only(heading, cell, *arguments):
    (order,) = orders(f'Specimen ID,"{heading}"\nS-1,"{cell}"\n', *arguments)
    return order


def workbook(*rows, change=lambda book: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace("\n", "\r").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("é", "e\u0301"),
        "sep=\t\n" + CLEAN.replace(",", "\t"),
        'Mon\n\n Specimen ID , PATIENT-ID,RBC per uL,Notes\n 007 ,Pé-1,"4,500,000",x\n="010"\n\n',
        "Specimen,Lab No.,Hospital Number,RBC (x10¹²/L)\nBlood,'007,Pé-1,4.5\nBlood,010,n/a,-\n",
        CLEAN + "007,Pé-1,\nTotal,,4500000\nPage 1 of 1\n2 rows\nMain Street Laboratory\n,,4.5\n",
    ],
)
def test_a_list_as_people_save_it_gives_the_same_orders(content):
    found = [(order.specimen_id, order.patient_id, order.rbc_per_ul) for order in orders(content)]
    assert found == [("007", "Pé-1", 4_500_000), ("010", None, None)]


def test_a_workbook_gives_its_typed_cells_and_names_its_other_sheets():
    def cover(book):
        book.create_sheet("Cover", 0).append(["Worklist"])

    heading = [*HEADING, "Collection Date", "Collection Time", "DOB", "Fields"]
    taken = datetime(2027, 2, 1, 9, 30)
    row = [2027004518, "007", 4.25, taken.date(), taken.time(), date(1980, 3, 4), 6]
    found = read_worklist(workbook(["Monday"], [], heading, row, change=cover))
    (listed,) = found.rows
    assert (listed.line, found.ignored_sheets) == (4, ["Cover"])
    assert listed.order.model_dump(exclude_defaults=True) == {
        "specimen_id": "2027004518",
        "patient_id": "007",
        "rbc_per_ul": 4_250_000,
        "collected_at": taken.astimezone(),
        "birth_date": date(1980, 3, 4),
        "fields": 6,
    }


def xls(digits):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("List")
    sheet.write(0, 0, "Specimen ID")
    sheet.write(1, 0, 7, xlwt.easyxf(num_format_str="0" * digits + ".00" * (digits == 1)))
    book.save(file)
    return file.getvalue()


def ods(digits):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        cells = ('"string" office:string-value="Specimen ID"', '"float" office:value="7"')
        rows = "".join(
            f"<table:table-row><table:table-cell office:value-type={cell}/></table:table-row>"
            for cell in cells
        )
        style = f'<number:number number:min-integer-digits="{digits}"/>'
        archive.writestr("content.xml", f'{style}<table:table table:name="A">{rows}</table:table>')
    return file.getvalue()


@pytest.mark.parametrize("saved", [xls, ods])
def test_the_other_workbooks_are_read_and_never_lose_the_zeros_that_they_show(saved):
    assert [order.specimen_id for order in orders(saved(digits=1))] == ["7"]
    with pytest.raises(ScopeError, match="leading zeros"):
        orders(saved(digits=6))


def test_whatever_is_not_read_is_named():
    found = read_worklist(
        b"Ward 3\nSample No,Patient,Patient No,Ward,RBC morphology,\n"
        b"S-1,Ada Test,P-1,3,normal,x\ns-1,,P-1\nSample No,Patient,Patient No,Ward,RBC morphology\n"
        b"SUM-2\nTotal: 2\nSlide 3\nSample-N\n"
    )
    assert [row.order.specimen_id for row in found.rows] == ["S-1", "SUM-2", "Slide 3", "Sample-N"]
    assert found.columns == {
        "Sample No": "specimen_id",
        "Patient": "patient_name",
        "Patient No": "patient_id",
    }
    assert found.ignored_columns == ["Ward", "RBC morphology", "column 6"]
    assert [row.line for row in found.skipped] == [1, 4, 5, 7]
    assert found.skipped[-1].text == "Total: 2"


@pytest.mark.parametrize(
    ("heading", "cell", "key", "value"),
    [
        ("Patient", "P-17", "patient_id", "P-17"),
        ("Patient", "Test, Ada", "patient_id", None),
        ("Patient", "Test,\u00a0Ada", "patient_name", "Test, Ada"),
        ("Date of Birth", "25/03/58", "birth_date", date(1958, 3, 25)),
        ("RBC (10^6/uL)", "2,1", "rbc_per_ul", 2_100_000),
        ("RBC x10^12/L", "4.500", "rbc_per_ul", 4_500_000),
        ("Red cell count", "3.9 M/µL", "rbc_per_ul", 3_900_000),
        ("RBC", "950.000", "rbc_per_ul", 950_000),
        ("RBC", "45,00,000", "rbc_per_ul", 4_500_000),
        ("RBC", "4.5E+06", "rbc_per_ul", 4_500_000),
        ("RBC (%)", "4.5", "rbc_per_ul", None),
        ("Control", "Negative", "control", "negative"),
        ("fields", "12", "fields", 12),
        ("Colour", "Yes", "colour", True),
    ],
)
def test_a_column_is_read_by_its_usual_heading(heading, cell, key, value):
    assert getattr(only(heading, cell), key) == value


def test_a_name_may_come_in_two_columns():
    (order,) = orders("Specimen ID,Name,Surname\nS-1,Ada,Test\n")
    assert order.patient_name == "Test, Ada"


@pytest.mark.parametrize(
    "cell",
    [
        "2027-01-31 9:30",
        "2027/01/31 09.30",
        "20270131 0930",
        "31.01.2027 09.30",
        "31/01/27 9h30",
        "1/31/2027 9:30 AM",
        "31-Jan-27 09:30",
        "Sunday, January 31, 2027 at 9.30am",
        "09:30 31/01/2027",
    ],
)
def test_a_date_with_one_meaning_is_read_in_any_spelling(cell):
    assert only("Collected", cell).collected_at == datetime(2027, 1, 31, 9, 30).astimezone()


def test_a_date_keeps_its_offset():
    for cell in ("2027-01-31T09:30+03:00", "31 Jan 2027 09:30 UTC+3"):
        assert only("Collected", cell).collected_at.isoformat() == "2027-01-31T09:30:00+03:00"


def test_another_row_or_the_user_settles_what_a_date_means():
    text = "Specimen ID,Collected\nS-1,02/01/2027\n"
    assert orders(text + "S-2,31/01/2027\n")[0].collected_at.month == 1
    assert orders(text + "S-2,01/31/2027\n")[0].collected_at.month == 2
    assert orders(text, "month_first")[0].collected_at.month == 2
    with pytest.raises(ScopeError, match=r"Line 2.*day first"):
        orders(text + "S-2,31/01/2027\nS-3,01/31/2027\n")


def far_corner(book):
    book.active["XFD1048576"] = "x"


def padded(book):
    book.active["A2"].number_format = "000000"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + ",P-3,\n", "Line 4.*specimen_id is missing"),
        (CLEAN + "007,P-3,\n", "Line 4.*line 2.*another patient_id"),
        (CLEAN + "1.23457E+11,,\n", "Line 4.*rounded"),
        (CLEAN + "1,#N/A,\n", "Line 4.*'patient_id', #N/A"),
        (CLEAN + "Sample No,RBC,MRN\n", "Line 4.*second heading"),
        (CLEAN + "1,2,4,5\n", "Line 4.*more cells"),
        (CLEAN + "1,2,450\n", "Line 4.*rbc_per_ul"),
        (CLEAN + '"1,2\n3,4\n', "Line 4 cannot be read"),
        (CLEAN + "1,P\ufffd,\n", "Line 4.*was lost"),
        (CLEAN + "1\n" * 10_000, "more than 10,000 rows"),
        ("specimen_id,collected_at\n1,01/02/2027\n", "Line 2.*more than one way"),
        ("specimen_id,collected_at\n1,09.30\n", "Line 2.*cannot be read as a date"),
        ("specimen_id,collected_at\n1,31 Jan\n", "Line 2.*cannot be read as a date"),
        ("specimen_id,collected_at\n1,31 Jan 2027 9:30 IST\n", "cannot be read as a date"),
        ("specimen_id,collected_at\n1,46418.4\n", "day number"),
        ("specimen_id,Patient\n1,P-1\n2,Ada Test\n", "both names and numbers"),
        ("specimen_id,MRN,Patient ID\n1,2,3\n", "'MRN' and 'Patient ID'"),
        ("name\nx\n", "specimen_id"),
        ("", "specimen_id"),
        (workbook(HEADING, ["1", "#N/A"]), "Line 2.*#N/A"),
        (workbook(HEADING, [12345678901234567]), "Line 2.*rounded"),
        (workbook(HEADING, [7], change=padded), "leading zeros"),
        (workbook(HEADING, ["1"], change=far_corner), "stray cell"),
        (workbook(HEADING)[:300], "damaged"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "workbook",
)
def test_a_list_that_cannot_be_trusted_is_refused_with_the_cause(content, cause):
    with pytest.raises(ScopeError, match=cause):
        orders(content)


@given(
    st.lists(st.from_regex(r'P[0-9é,;"|]{1,8}', fullmatch=True), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.datetimes(datetime(2000, 1, 1), datetime(2030, 1, 1)),
    st.sampled_from(["%Y-%m-%d %H:%M", "%d %b %Y %H.%M", "%d/%m/%Y %I:%M %p", "%d.%m.%Y %H.%M"]),
)
def test_any_list_comes_back_as_it_was_written(patients, separator, encoding, taken, form):
    writer = csv.writer(file := io.StringIO(), delimiter=separator)
    writer.writerow(["Specimen No", "Patient No", "Collected"])
    writer.writerows([f"S-{n}", name, taken.strftime(form)] for n, name in enumerate(patients))
    found = orders(file.getvalue().encode(encoding), "day_first")
    assert [order.patient_id for order in found] == patients
    assert found[0].collected_at == taken.replace(second=0, microsecond=0, fold=0).astimezone()
