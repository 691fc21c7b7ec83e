"""Back a site up while it runs, and restore it.

A restore brings back the database, the settings, the task and the wiring. It never turns back who may log
in, which farms are erased, or how far training has got: those stay as the site has them now.
"""

import os
import shutil
import sqlite3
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
from byre.site import pause, signing
from byre.site.authority import read_certificate
from byre.site.folder import Site, check_vacant
from byre.site.mosquitto import reload_other_broker
from byre.site.roster import Roster
from byre.store import farm_rows, node_rows, training_rows
from byre.store.damage import absence, damage
from byre.store.store import Store, copy_database
from byre.system.files import private_file, write_private
from byre.system.scratch import scratch_folder

_LABEL = "backup.json"
_PASSING = ("*.lock", "*-wal", "*-shm", "*-journal", "broker/mosquitto.*", "*.zip")
_PRESENT_WINS = ("secrets", "broker", "ca.pem")
_DATABASE = Path("site.db")
_JOURNALS = ("-wal", "-shm", "-journal")
# A restore skips this many round numbers, as nodes refuse any that they have seen. If that is too few, their
# refusals give the right number.
_UNKNOWN_ROUNDS, _ROUNDS_AN_HOUR = 4096, 16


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
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))  # such as scratch
        for name in (Path(root, each).relative_to(folder) for each in sorted(files)):
            is_hidden = name.name.startswith(".") and name.name != ".gitignore"
            if (folder / name).is_file() and not is_hidden and not any(map(name.match, _PASSING)):
                yield name


def back_up(site: Site, path: Path, with_signing_key: bool = True) -> None:
    """There is a file at `path` only if it passes the checks of a restore."""
    with scratch_folder("backup", path.parent) as staged:
        _copy_site(site.folder, staged, with_signing_key)
        if flaw := _flaw(staged):
            flaw = flaw.replace(str(staged), str(site.folder))
            raise ByreError(f"No backup was saved, as {flaw}; {site.way_back()}.")
        _pack(staged, site.folder, path)


def _save_as_it_is(folder: Path, path: Path) -> Path:
    with scratch_folder("backup", path.parent) as staged:
        _copy_site(folder, staged, with_signing_key=True)
        _pack(staged, folder, path)
    return path


def _copy_site(folder: Path, staged: Path, with_signing_key: bool) -> None:
    """Enrolments are held still, but not for as long as the database takes."""
    if (folder / _DATABASE).exists():
        _copy(folder / _DATABASE, staged / _DATABASE)
    with FileLock(folder / "roster.lock"):
        for name in _files(folder):
            if name != _DATABASE and (with_signing_key or name != signing.KEY):
                with suppress(FileNotFoundError):  # a draft that has since been renamed
                    _copy(folder / name, staged / name)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".db" and not absence(source):
        with suppress(sqlite3.DatabaseError):
            return copy_database(source, target)
    shutil.copyfile(source, target)
    return None


def _flaw(folder: Path) -> str:
    """Why this copy of a site could not be served, if it could not."""
    try:
        site = Site(folder)
        site.authority.check()
        Roster(site).everyone()
    except ByreError as error:
        return str(error).partition("; ")[0]
    return next(site.damage(), "")


def _pack(staged: Path, origin: Path, path: Path) -> None:
    with private_file(path) as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1, strict_timestamps=False) as archive:
            label = _Label(made_s=int(time.time()), folder=origin.absolute())
            archive.writestr(zipfile.ZipInfo(_LABEL), label.model_dump_json())
            for name in _files(staged):
                archive.write(staged / name, name)
        with zipfile.ZipFile(file) as written:
            if written.testzip():
                raise ByreError(f"{path} does not read back as it was written; check that disk.")


def restore(folder: Path, path: Path) -> Restored:
    """Nothing changes unless the backup is whole and of this site."""
    in_place = (folder / "ca.pem").exists() or (folder / "byre.toml").exists()
    if not in_place:
        check_vacant(folder)
    with scratch_folder("restore", folder if in_place else None) as staged:
        label = _unpack(path, staged)
        if in_place and _name_of(folder) not in (None, _name_of(staged)):
            raise ByreError(f"{path} is a backup of another site; restore it into a new folder.")
        present = folder if in_place else label.folder if _name_of(label.folder) == _name_of(staged) else None
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        with pause.paused(folder):
            kept = _save_as_it_is(folder, _name_beside(path)) if in_place else None
            with FileLock(folder / "roster.lock"):
                if present:
                    _carry_over(present, staged, label.made_s)
                _catch_up(Site(staged), present, label.made_s)
                _install(staged, folder)
            site = Site(folder)
            Roster(site).publish()
            reload_other_broker(site)
    return Restored(label.made_s, kept, present is not None)


def start_blank(site: Site) -> Path:
    """For a site that has lost its database and has no backup. Returns where what was left of it is saved."""
    with pause.paused(site.folder):
        if not damage(site.database):
            raise ByreError(f"{site.database} is sound; --blank is only for one that is lost or damaged.")
        site.backups.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept = _save_as_it_is(site.folder, _name_beside(site.backups / "any"))
        for ending in ("", *_JOURNALS):
            Path(f"{site.database}{ending}").unlink(missing_ok=True)
        with closing(Store(site.database)) as store, store.db:
            store.set("spent_until_s", int(time.time()))  # which readings have trained is no longer known
        Roster(site).publish()
        _catch_up(site, None, int(time.time()))
    return kept


def _catch_up(site: Site, present: Path | None, made_s: int) -> None:
    """A node refuses any round that is not after its last, so the next campaign must begin beyond all."""
    with closing(site.store()) as store, store.db:
        training_rows.abandon_campaigns(store.db)
        if present and not damage(present / _DATABASE):
            node_rows.carry_over_steps(store.db, present / _DATABASE)
        else:
            hours = max(0, int(time.time()) - made_s) // 3600
            node_rows.skip_rounds(store.db, _UNKNOWN_ROUNDS + hours * _ROUNDS_AN_HOUR)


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
        if flaw := _flaw(staged):
            raise ValueError(flaw.replace(f"{staged}{os.sep}", "its "))
    except (KeyError, ValidationError):
        raise ByreError(f"{path} is no backup that this Byre reads; give one from `byre backup`.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, ByreError) as error:
        raise ByreError(f"{path} is damaged, or is no backup ({error}); give another.") from error
    return label


def _name_of(folder: Path) -> str | None:
    """What tells one site from another."""
    try:
        return read_certificate(folder / "ca.pem").subject.rfc4514_string()
    except ByreError:
        return None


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
    if (present / signing.FINGERPRINT).exists() and not (present / signing.KEY).exists():
        (staged / signing.KEY).unlink(missing_ok=True)  # it has been moved off the server, and stays off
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


def _is_sound(path: Path) -> bool:
    """A damaged file gives way to the backup's. A damaged enrolment does not: it may be a revoked one."""
    if path.name == "ca.pem":
        return bool(_name_of(path.parent))
    if path.suffix != ".db":
        return bool(path.stat().st_size) or path.parent.name == "nodes"
    return not damage(path)


def _install(staged: Path, folder: Path) -> None:
    """Each file is replaced whole, so a restore that is cut short can be run again."""
    for name in _files(staged):
        if name.suffix == ".db":
            for ending in _JOURNALS:
                (folder / f"{name}{ending}").unlink(missing_ok=True)
        with (staged / name).open("rb") as source, private_file(folder / name) as target:
            shutil.copyfileobj(source, target)
    (folder / "nodes").mkdir(exist_ok=True)
