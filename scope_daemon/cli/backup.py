"""The commands that back the data folder up, and restore it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scope_daemon.cli.common import DATA_DIR, DataDir


def backup(
    target: Annotated[Path, Argument(help="A new folder.")],
    data_dir: DataDir = DATA_DIR,
    frames: Annotated[bool, Option(help="Include finished scans' frames, 6 GB a slide.")] = True,
) -> None:
    """Copy the data folder, even while the daemon runs, and verify the copy."""
    from scope_daemon.storage import backup

    backup.backup(data_dir, target, frames)
    print(f"Backed up to {target}, and verified.")


def restore(
    source: Annotated[Path, Argument(metavar="BACKUP", help="A folder that `backup` made.")],
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Verify a backup, and put it in the data folder. Stop the daemon first."""
    from scope_daemon.storage import backup

    former = backup.restore(source, data_dir)
    print(f"Restored {source} to {data_dir}.")
    if former:
        print(f"What it replaced, and the frames of later scans, are in {former}.")
