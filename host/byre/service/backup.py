"""Back a site up while it runs, and restore it.

A restore brings back the database, the settings, the task and the wiring. It never turns back who may log
in, which farms are erased, or how far training has got: those stay as the site has them now.
"""

import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from byre.errors import ByreError
from byre.service import leaving
from byre.site import pause
from byre.site.authority import read_certificate
from byre.site.folder import Site, check_vacant
from byre.site.mosquitto import reload_other_broker
from byre.site.roster import Roster
from byre.store import farm_rows, node_rows, training_rows
from byre.store.store import copy_database, is_sound, is_whole
from byre.system.files import private_file, write_private

_LABEL = "backup.json"
_PASSING = ("*.lock", "*-wal", "*-shm", "*-journal", "broker/mosquitto.*", "*.zip")
_PRESENT_WINS = ("secrets", "broker", "ca.pem")


class _Label(BaseModel):
    format: Literal[1] = 1
    made_s: int
    folder: Path  # where the site was


@dataclass(frozen=True)
class Restored:
    made_s: int
    kept: Path | None  # a backup of what it replaced
    vetted: bool  # against the site's present credentials


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        is_hidden = name.parts[0].startswith(".") and name.name != ".gitignore"  # such as a restore's scratch
        if path.is_file() and not is_hidden and not any(map(name.match, _PASSING)):
            yield name


def back_up(folder: Path, path: Path) -> list[str]:
    """Returns the databases that are damaged. Those are saved as they are."""
    damaged = []
    with (
        FileLock(folder / "roster.lock"),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch,
        private_file(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        archive.writestr(_LABEL, _Label(made_s=int(time.time()), folder=folder.absolute()).model_dump_json())
        for name in _files(folder):
            source = folder / name
            if name.suffix == ".db":
                try:
                    copy_database(source, copy := Path(scratch, name.name))
                    source = copy
                except sqlite3.DatabaseError:
                    damaged.append(str(name))
            with suppress(FileNotFoundError):  # a draft that has since been renamed
                archive.write(source, name)
    return damaged


def restore(folder: Path, path: Path) -> Restored:
    """Nothing changes unless the backup is whole and of this site."""
    in_place = (folder / "ca.pem").exists() or (folder / "byre.toml").exists()
    if not in_place:
        check_vacant(folder)
    with tempfile.TemporaryDirectory(dir=folder if in_place else None, prefix=".restore") as scratch:
        staged = Path(scratch)
        label = _unpack(path, staged)
        if in_place and (folder / "ca.pem").exists() and not _is_same_site(folder, staged):
            raise ByreError(f"{path} is a backup of another site; restore it into a new folder.")
        present = folder if in_place else label.folder if _is_same_site(label.folder, staged) else None
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        kept = None
        with pause.paused(folder):
            if in_place:
                back_up(folder, kept := _name_beside(path))
            with FileLock(folder / "roster.lock"):
                if present:
                    _carry_over(present, staged, label.made_s)
                _install(staged, folder)
            site = Site(folder)
            Roster(site).publish()
            reload_other_broker(site)
    return Restored(label.made_s, kept, present is not None)


def _name_beside(path: Path) -> Path:
    stem = time.strftime("before-restore-%Y%m%d-%H%M%S")
    names = (path.with_name(f"{stem}{f'-{n}' if n else ''}.zip") for n in range(1000))
    return next(name for name in names if not name.exists())


def _unpack(path: Path, staged: Path) -> _Label:
    try:
        with zipfile.ZipFile(path) as archive:
            label = _Label.model_validate_json(archive.read(_LABEL))
            for member in archive.infolist():
                name = PurePosixPath(member.filename)
                if name.is_absolute() or ".." in name.parts:
                    raise ValueError(f"it holds {member.filename!r}")
                if member.filename != _LABEL and not member.is_dir():
                    with archive.open(member) as source, private_file(staged / name) as target:
                        shutil.copyfileobj(source, target)
        with closing(Site(staged).store()) as store:
            if not is_whole(store.db):
                raise ValueError("its database is damaged")
    except (KeyError, ValidationError):
        raise ByreError(f"{path} is no backup that this Byre reads; give one from `byre backup`.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, ByreError) as error:
        raise ByreError(f"{path} is damaged, or is no backup ({error}); give another.") from error
    return label


def _is_same_site(one: Path, other: Path) -> bool:
    try:
        return read_certificate(one / "ca.pem").subject == read_certificate(other / "ca.pem").subject
    except ByreError:
        return False


def _carry_over(present: Path, staged: Path, made_s: int) -> None:
    """Put into the unpacked backup what no restore may turn back."""
    site = Site(staged)
    gone = {mark for mark, when_s in leaving.erased(present).items() if when_s >= made_s}
    with closing(site.store()) as store:
        for farm in node_rows.farms(store.db):
            if leaving.mark_of(farm) in gone:
                for node in node_rows.nodes_of(store.db, farm):
                    (staged / "nodes" / f"{node}.toml").unlink(missing_ok=True)
                    (site.secrets / "nodes" / f"{node}.json").unlink(missing_ok=True)
                farm_rows.erase(store.db, farm)
    for name in _files(present):
        if name.parts[0] in _PRESENT_WINS and _is_sound(present / name):
            (staged / name).unlink(missing_ok=True)
            write_private(staged / name, b"" if name.suffix == ".db" else (present / name).read_bytes())
            if name.suffix == ".db":
                copy_database(present / name, staged / name)
    for node in Roster(site).everyone():  # one that was enrolled since keeps its wiring
        name = Path("nodes", f"{node}.toml")
        if (present / name).exists() and not (staged / name).exists():
            write_private(staged / name, (present / name).read_bytes())
    Roster(site).publish()
    with closing(site.store()) as store, store.db:
        training_rows.abandon_campaigns(store.db)  # nodes are past its rounds
        if _is_sound(present / "site.db"):
            node_rows.carry_over_steps(store.db, present / "site.db")


def _is_sound(path: Path) -> bool:
    """A damaged file gives way to the backup's. A damaged enrolment does not: it may be a revoked one."""
    if path.suffix != ".db":
        return bool(path.stat().st_size) or path.parent.name == "nodes"
    return is_sound(path)


def _install(staged: Path, folder: Path) -> None:
    """Each file is replaced whole, so a restore that is cut short can be run again."""
    for name in _files(staged):
        if name.suffix == ".db":
            for ending in ("-wal", "-shm", "-journal"):
                (folder / f"{name}{ending}").unlink(missing_ok=True)
        with (staged / name).open("rb") as source, private_file(folder / name) as target:
            shutil.copyfileobj(source, target)
    (folder / "nodes").mkdir(exist_ok=True)
