"""A node's installer, in this process, against whoever holds all that `byre serve` loads."""

import asyncio
import json
import struct
import sys
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from byre.errors import ByreError
from byre.service.backup import back_up, restore
from byre.site import signing
from byre.site.folder import create_site
from byre.site.roster import Roster
from byre.site.signing import SigningKey
from byre.task import compile_task, load_task
from byre.updates import orders
from byre.updates.queue import OrderQueue, hash_of
from byre_node import frames
from byre_node.updates import seal
from byre_node.updates.files import Refused
from byre_node.updates.install import Install, check_patch

CODE = {"byre_node/core.mpy": b"new code"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = create_site(tmp_path_factory.mktemp("keys") / "site", "dairy-risk")
    Roster(site).add("hill", None, [], None)
    return site


@pytest.fixture(scope="module")
def key(site):
    return SigningKey(site)


@pytest.fixture
def install(site, tmp_path, monkeypatch):
    """Offers an update, perhaps altered after signing, and returns the files of the slot that would boot."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["a", *sys.path])
    (tmp_path / "a/byre_node").mkdir(parents=True)
    (tmp_path / "a/byre_node/core.mpy").write_bytes(b"old code")
    hill = Roster(site).find("hill")
    flashed = {"node": "hill", "version": [0, 1], "signer": signing.fingerprint(site)}

    def run(patch, files, key=None, alter=lambda order, listed: None, settings=None):
        with closing(OrderQueue(site)) as queue, queue.db:
            orders.add_update(queue, orders.Update(hill, patch, files, key), 7, 0, 60, None)
            row = queue.update_of("hill")
            order, lines = (
                json.loads(row["signed"][32:]),
                map(str.split, row["manifest"].decode().splitlines()),
            )
            listed = {
                name: row["patch"] if name == "patch.json" else queue.file(digest)
                for name, _, digest in lines
            }
        alter(order, listed)
        manifest = "".join(f"{name} {len(data)} {hash_of(data)}\n" for name, data in listed.items()).encode()
        order |= {"hash": hash_of(manifest), "bytes": len(manifest)}
        stream = seal.stream_key(bytes.fromhex(hill.key), order["hash"])

        async def say(report):
            place, offset = report["want"]
            content = [manifest, *listed.values()][place]
            for at in range(offset, len(content), seal.PIECE_BYTES):
                piece = seal.crypt(stream, place, at, content[at : at + seal.PIECE_BYTES])
                body = struct.pack(seal.PIECE_FORMAT, place, at) + piece
                installer.take(frames.Frame(frames.encode(frames.PIECE, 0, body, model=order["number"])))

        remote = SimpleNamespace(
            say=say, station=None, link=SimpleNamespace(client=SimpleNamespace(sessions=1))
        )
        remote.settings = site.compiled.permissions() | flashed | (settings or {})
        installer = Install(remote, bytes.fromhex(hill.key), order)
        assert asyncio.run(installer.run())
        spare = tmp_path / "b"
        return {path.relative_to(spare).as_posix(): path.read_bytes() for path in spare.rglob("*.*")}

    return run


def test_the_signing_key_installs_code(install, key):
    assert install({"shares_scores": False}, CODE, key)["byre_node/core.mpy"] == b"new code"


def test_the_servers_key_renews_and_brings_in_no_file(install, key, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/left.mpy").write_bytes(b"from a download that was broken off")
    slot = install({"password": "next", "wifi": [["barn", "secret"]], "tls": {"ca": "new"}}, {})
    assert json.loads(slot.pop("update.json"))["password"] == "next"
    assert slot.keys() == {"patch.json", "byre_node/core.mpy"} and slot["byre_node/core.mpy"] == b"old code"


@pytest.mark.parametrize(
    "name",
    ["budget", "releases", "shares_scores", "masking", "signer", "station", "program", "sources", "floor_s"],
)
def test_the_servers_key_changes_no_other_setting(install, name, tmp_path):
    with pytest.raises(Refused, match="signing key"):
        install({name: None}, {})
    assert not (tmp_path / "trial").exists()


FORGERIES = {
    "no signature": lambda order, listed: listed.pop("signature"),
    "only a patch": lambda order, listed: [listed.pop(name) for name in ("signature", *CODE)],
    "code in a renewal": lambda order, listed: (listed.pop("signature"), order.update(keep=True)),
    "changed code": lambda order, listed: listed.update(dict.fromkeys(CODE, b"uploads history")),
    "added code": lambda order, listed: listed.update({"../main.py": b"uploads history"}),
    "changed settings": lambda order, listed: listed.update({"patch.json": b'{"signer": "mine"}'}),
    "replayed": lambda order, listed: order.update(number=8),
    "kept files": lambda order, listed: order.update(keep=True),
    "zero signature": lambda order, listed: listed.update(signature=listed["signature"][:384] + bytes(384)),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_the_server_cannot_forge_an_update(install, key, forgery, tmp_path):
    (tmp_path / "trial").write_text("of a sound update, whose restart was held up")
    with pytest.raises(Refused):
        install({}, CODE, key, FORGERIES[forgery])
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b"}
    assert not (tmp_path / "b/byre_node").exists()


@pytest.mark.parametrize("settings", [{"node": "vale"}, {"signer": "0" * 64}, {"signer": None}])
def test_an_update_fits_one_node_of_one_site(install, key, settings):
    with pytest.raises(Refused, match="not signed"):
        install({}, CODE, key, settings=settings)


def test_no_update_ends_masking():
    masked, clear = (
        compile_task(load_task("milk-nir", [f"privacy.masking={on}"])) for on in ("true", "false")
    )
    check_patch(clear.permissions() | {"version": [0, 1]}, masked.permissions())
    with pytest.raises(Refused, match="loosen"):
        check_patch(masked.permissions() | {"version": [0, 1]}, clear.permissions())


def test_a_key_that_is_moved_off_the_server_stays_off(site, key, tmp_path):
    inside, stick = site.folder / signing.KEY, tmp_path / "key.pem"
    back_up(site, tmp_path / "before.zip")
    with zipfile.ZipFile(tmp_path / "before.zip") as archive:
        assert signing.KEY.as_posix() in archive.namelist()
    noted = signing.fingerprint(site)
    inside.rename(stick)
    try:
        restore(site.folder, tmp_path / "before.zip")
        secret = stick.read_text().splitlines()[5].encode()
        assert not any(secret in path.read_bytes() for path in site.folder.rglob("*") if path.is_file())
        assert signing.fingerprint(site) == noted
        with pytest.raises(ByreError, match="give --key"):
            SigningKey(site)
        with pytest.raises(ByreError, match="is not a signing key"):
            SigningKey(site, site.trusted)
        assert SigningKey(site, stick).sign(b"a") == key.sign(b"a")
    finally:
        stick.rename(inside)
