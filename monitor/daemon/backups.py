"""A backup of a folder that a daemon has open.

Only the daemon can take RocksDB's checkpoint. It is asked by a file in the state's folder, and answers there
too, so whoever may write the state may back it up, and the daemon writes nowhere else.
"""

import contextlib
import shutil
import time
import uuid
from pathlib import Path

from monitor.base.errors import InputError, RunError
from monitor.daemon.logs import log
from monitor.stores.rocks import Database, Locked

_ASKING = "backup-*.asked"
_PATIENCE, _POLL = 120, 0.05  # seconds


def serve(database: Database) -> None:
    """Between two turns. A request becomes a folder of its name, or a file that says why not."""
    for request in database.folder.glob(_ASKING):
        with contextlib.suppress(OSError):  # it was withdrawn, or the disk is full
            try:
                database.checkpoint(request.with_suffix(""))
                log.info("Took a backup.")
            except RunError as error:
                request.with_suffix(".failed").write_text(str(error))
            finally:
                request.unlink()


def take(folder: Path, target: Path) -> None:
    """`target` appears only when it is whole."""
    if not (folder / "CURRENT").exists():
        raise InputError(f"there is no state in {folder}. `monitor run` makes it.")
    if target.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{target} is inside the state. Name a folder outside {folder}.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is already there. Name a new folder.")
    made = folder / f"backup-{uuid.uuid4().hex}"
    draft = target.resolve().with_name(f"{target.resolve().name}.{made.name}")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        _checkpoint(folder, made)
        shutil.copytree(made, draft)  # hard links would share the state's bad blocks
        draft.replace(target)
    except OSError as error:
        raise RunError(f"cannot back up {folder} to {target}: {error.strerror or error}.") from None
    finally:
        for each in (made, draft):
            shutil.rmtree(each, ignore_errors=True)


def _checkpoint(folder: Path, made: Path) -> None:
    with contextlib.suppress(Locked), Database(folder) as database:
        return database.checkpoint(made)
    request, failure = made.with_suffix(".asked"), made.with_suffix(".failed")
    try:
        request.touch()
        deadline = time.monotonic() + _PATIENCE
        while request.exists() and time.monotonic() < deadline:
            time.sleep(_POLL)
        if failure.exists():
            raise RunError(failure.read_text())
        if not made.is_dir():
            raise RunError(
                f"whatever has {folder} open does not answer. Is it `monitor run`, of this version?"
            )
    finally:
        request.unlink(missing_ok=True)
        failure.unlink(missing_ok=True)
