"""The integration guide's examples, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from scope_daemon.clinical.report import Report
from scope_daemon.lis.destinations import ShownDestination
from scope_daemon.lis.hl7v2.results import oru
from tests.support.daemons import NOT_ANALYSING, stopped_daemon
from tests.support.receivers import free_port
from tests.support.stored import store_scan

GUIDE = (Path(__file__).parents[2] / "docs" / "integration.md").read_text()


def test_the_examples_run(process, tmp_path):
    with stopped_daemon(process.folder) as scans:
        signed, _ = store_scan(scans, percent=5)
    process.start("--mllp-port", port := free_port(), command=NOT_ANALYSING)
    process.review(signed, lambda cell: True)
    report = process.sign(signed, "detected")
    script = "\n".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    known = {
        "PATH": path,
        "SCOPE": process.url,
        "ADMIN": process.token,
        "DONE": signed,
        "MLLP_PORT": str(port),
    }
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=known,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-500:] + done.stderr
    assert "MSA|AA|" in done.stdout
    states = {scan["specimen_id"]: scan["state"] for scan in process.get("/scans")["items"]}
    assert [states[f"27-00{n}"] for n in range(1, 6)] == ["cancelled"] + ["waiting_for_slide"] * 4
    with_recipe = {
        name: oru(Report.model_validate(report), "1", ShownDestination.model_validate(settings))
        for name, settings in process.get("/destinations").items()
    }
    assert re.search(r"\rOBX\|1\|ST\|51587-4[^|]*\|1\|Detected\|", with_recipe["openelis"])
    assert set(re.findall(r"\^(LN|SCT|99\w+)\|", with_recipe["openmrs"])) == {"99DCT"}
    assert "^AMRS.ELD.FORMID" in with_recipe["openmrs"]
