"""A workbook's cells as text.

The library fills the whole rectangle up to a sheet's last cell, so one stray cell in a far corner
can ask for gigabytes. It therefore runs in a process of its own, with a cap.
"""

import io
import json
import re
import resource
import subprocess
import sys
import zipfile
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from scope_daemon.errors import ScopeError

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How .xlsx and .ods begin, and how .xls does."""
MAX_BYTES, MAX_S = 512 << 20, 30
EXACT_BELOW = 1e15
"""A spreadsheet keeps 15 digits of a number."""
_PADDING = re.compile(rb'formatCode="(?:&quot;[^&]*&quot;|\\.|-)*00(?:\\.|[-0 ])*"')
_ODS_PADDING = re.compile(rb'min-integer-digits="(?:[2-9]|\d\d)')
_XLS_PADDING = re.compile(rb'\x1e\x04.{6}(?:\0(?:"[^"]*"|\\.|-)*00|\x010\x000\0)', re.S)
"""A FORMAT record whose text begins with two zeros, in one byte a letter or in two."""
_PERCENT = re.compile(rb'<xf [^>]*numFmtId="(?:9|10)"|formatCode="[^"]*[0#] ?%|type="percentage"')
Sheets = dict[str, list[list[str]]]


def _part_has(content: bytes, part: str, pattern: re.Pattern[bytes]) -> bool:
    with (
        suppress(zipfile.BadZipFile, KeyError),
        zipfile.ZipFile(io.BytesIO(content)).open(part) as file,
    ):
        return bool(pattern.search(file.read(MAX_BYTES // 32)))
    return False


def _pads_numbers(content: bytes) -> bool:
    """Whether some cell may show 7 as 007. The library gives only the 7."""
    if content.startswith(SIGNATURES[1]):
        return bool(_XLS_PADDING.search(content))
    parts = {"xl/styles.xml": _PADDING, "content.xml": _ODS_PADDING, "styles.xml": _ODS_PADDING}
    return any(_part_has(content, part, pattern) for part, pattern in parts.items())


def may_show_percentages(content: bytes) -> bool:
    """Whether some cell may show 0.012 as 1.2%. An .xls file's formats cannot be looked at."""
    parts = ("xl/styles.xml", "content.xml")
    return content.startswith(SIGNATURES[1]) or any(
        _part_has(content, part, _PERCENT) for part in parts
    )


def _sheets(content: bytes) -> Sheets:
    book, padded = CalamineWorkbook.from_filelike(io.BytesIO(content)), _pads_numbers(content)

    def text(cell: object) -> str:
        if isinstance(cell, float | int) and not isinstance(cell, bool) and cell % 1 == 0:
            if padded:
                sys.exit("it shows numbers with leading zeros that it does not store")
            return f"{cell:.0f}" if abs(cell) < EXACT_BELOW else f"{cell:E}"
        return cell.value if isinstance(cell, CellError) else str(cell)

    return {
        sheet.name: [
            [text(cell) for cell in row]
            for row in book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
        ]
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
    }


def read_workbook(content: bytes) -> Sheets:
    """The rows of each visible sheet, by the sheet's name."""
    cause = "its sheets are too large, or have a stray cell far from the list"
    with suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-P", "-m", __name__]
        done = subprocess.run(command, input=content, capture_output=True, timeout=MAX_S)
        if done.returncode == 0:
            return json.loads(done.stdout)
        if done.returncode == 1 and not re.search(b"MemoryError|limit exceeded", done.stderr):
            cause = done.stderr.decode(errors="replace").splitlines()[-1]
    raise ScopeError(f"The workbook cannot be read: {cause}. Save the list as CSV.")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        print(json.dumps(_sheets(sys.stdin.buffer.read())))
    except CalamineError as error:
        sys.exit(f"it is damaged, locked with a password or no spreadsheet ({error})")
