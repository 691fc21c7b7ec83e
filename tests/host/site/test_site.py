"""`byre init`, `enroll`, `serve` and `doctor`, with real Mosquitto."""

import json
import os
import pty
import socket
import ssl
import subprocess
import sys
from datetime import timedelta

import psutil
import pytest

from byre.errors import ByreError
from byre.site import authority
from byre.site.folder import COORDINATOR, Site
from byre.site.mosquitto import SiteBroker
from byre.site.roster import Roster
from byre.system.mqtt import Link
from byre.system.processes import free_port
from support import wait_until


def as_node(site, name, topics=(), inbox=None, password=None, **options):
    login = {"user": name, "password": password or Roster(site).find(name).password, "client_id": name}
    receive = print if inbox is None else lambda *message: inbox.append(message)
    return Link(*site.settings.broker.local, topics, receive, ca=site.trusted, **login | options)


def is_let_in(link):
    try:
        with link:
            return True
    except ByreError:
        return False


def test_a_new_site_needs_no_options_and_listens_on_loopback_alone(cli, daemon, tmp_path):
    cli("init", tmp_path / "new")
    site = Site(tmp_path / "new")
    assert site.compiled.task.name == "dairy-risk" and (site.broker_folder / "mosquitto.conf").exists()
    text = site.settings_file.read_text().replace("port = 8883", f"port = {free_port()}")
    site.settings_file.write_text(text)
    with daemon("serve", site.folder, ready="broker: ") as output:
        assert f"broker: {Site(site.folder).settings.broker.public_url}" in output().splitlines()
        sockets = [each for child in psutil.Process().children(True) for each in child.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        assert "served already" in cli("serve", site.folder, status=1)


def test_init_asks_for_the_address_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    os.write(ours, b"not an address\nbyre.example.org\n")
    command = [sys.executable, "-m", "byre_cli", "init", tmp_path / "new"]
    subprocess.run(command, stdin=theirs, stdout=theirs, check=True, timeout=60)
    os.close(ours), os.close(theirs)
    site = Site(tmp_path / "new")
    assert site.settings.broker.public[0] == "byre.example.org"
    assert f"listener {site.settings.broker.port}\n" in (site.broker_folder / "mosquitto.conf").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--task", "nothing"], "is not a file"),
        (["--address", "0.0.0.0"], "no node can connect"),
        (["--address", 'a"\nb'], "not a host name"),
        (["--broker", "mqtt://localhost"], "always uses TLS"),
    ],
)
def test_a_refused_init_leaves_nothing(cli, tmp_path, arguments, cause):
    assert cause in cli("init", tmp_path / "new", *arguments, status=1)
    assert not (tmp_path / "new").exists()


def test_bad_input(cli, site, tmp_path):
    key = site.authority.key.read_bytes()
    assert "a site already" in cli("init", site.folder, status=1) and site.authority.key.read_bytes() == key
    assert "byre init" in cli("serve", tmp_path, status=1)
    assert "already enrolled" in cli("enroll", site.folder, "Hill", status=1)
    assert "not enrolled" in cli("enroll", site.folder, "dale", "--revoke", status=1)
    assert "BYRE_WIFI_PASSWORD" in cli("enroll", site.folder, "dale", "--wifi", "barn", status=1)
    for name in ("../up", "#", "@coordinator", "a\nuser b"):
        assert "can't name a node" in cli("enroll", site.folder, "dale", "--node", name, status=1)
    with socket.create_server(site.settings.broker.local):
        assert "change broker.port" in cli("serve", site.folder, status=1)
        assert "change broker.port" in cli("doctor", site.folder, status=1)
    site.settings_file.write_text(site.settings_file.read_text().replace("every", "evry"))
    assert "training.evry: no such setting" in cli("serve", site.folder, status=1)


def test_a_farm_has_several_nodes_and_any_name(cli, site, query):
    cli("enroll", site.folder, "Ó Néill's #2")
    cli("enroll", site.folder, "hill", "--node", "hill-parlour")
    assert dict(query("SELECT name, farm FROM nodes")) == {
        "hill": "hill",
        "vale": "vale",
        "hill-parlour": "hill",
        "o-neills-2": "Ó Néill's #2",
    }
    assert Roster(site).find("Ó Néill's #2").node == "o-neills-2"


def test_enrolling_rekeying_and_revoking_need_no_restart(cli, site, served):
    cli("enroll", site.folder, "dale")
    old = Roster(site).find("dale").password
    wait_until(lambda: is_let_in(as_node(site, "dale")))
    with as_node(site, "vale") as bystander:
        with as_node(site, "dale") as connected:
            cli("enroll", site.folder, "dale", "--rekey")
            wait_until(lambda: not connected.connected)
        assert not is_let_in(as_node(site, "dale", password=old))
        with as_node(site, "dale") as connected:
            new = Roster(site).find("dale").password
            cli("enroll", site.folder, "dale", "--revoke")
            wait_until(lambda: not connected.connected)
        assert not is_let_in(as_node(site, "dale", password=new))
        assert bystander.connected and bystander.sessions == 1
    assert cli("enroll", site.folder).splitlines()[1].split() == ["dale", "dale", "revoked"]


def test_a_node_is_kept_to_its_own_topics(site):
    heard, overheard = [], []
    local = site.settings.broker.local
    with (
        SiteBroker(site),
        Link(*local, ["#"], lambda *each: heard.append(each), **site.login(COORDINATOR)) as hub,
    ):
        assert not is_let_in(Link(*local, [], print, ca=site.trusted))
        assert not is_let_in(Link(*local, [], print, timeout_s=2))
        with as_node(site, "hill", ["#", "$SYS/#"], overheard, client_id=COORDINATOR) as node:
            for topic in ("vale/up", "vale/status", "vale/down", "hill/down", "hill/up"):
                node.publish(f"byre/{topic}", b"from hill")
            wait_until(lambda: heard)
            assert heard == [("byre/hill/up", b"from hill")]
            for topic in ("vale/down", "vale/scores", "hill/down"):
                hub.publish(f"byre/{topic}", b"from the hub")
            wait_until(lambda: overheard)
        assert overheard == [("byre/hill/down", b"from the hub")]
        assert hub.sessions == 1


def test_secrets_are_private_and_never_shown(cli, site, served, micropython, tmp_path):
    printed = (
        cli("doctor", site.folder)
        + cli("enroll", site.folder)
        + cli("enroll", site.folder, "hill", "--rekey")
    )
    printed += cli("flash", site.folder, "hill", "--out", tmp_path / "hill.bin", "--firmware", micropython())
    assert "refuses anonymous clients" in printed and "the certificate that nodes expect" in printed
    secrets = [
        Roster(site).find("hill").password,
        site.login(COORDINATOR)["password"],
        "wifi-secret",
        "PRIVATE KEY",
    ]
    for path in [*site.folder.rglob("*"), tmp_path / "hill.bin"]:
        if path.is_file() and any(secret.encode() in path.read_bytes() for secret in secrets):
            assert path.stat().st_mode & 0o077 == 0 and (
                site.secrets in path.parents or path.suffix == ".bin"
            )
    assert not any(secret in printed + served() for secret in secrets)


def test_an_authority_may_have_a_comment_in_any_language(cli, site, served):
    plain = Roster(site).trust()
    assert plain["tls"]["ca"] == site.trusted.read_text()
    site.trusted.write_text(f"# Coöperatie Zuivel\n{plain['tls']['ca']}", encoding="utf-8")
    assert "the certificate that nodes expect" in cli("doctor", site.folder)


def test_serve_restarts_a_broker_that_dies(site, served, query):
    next(child for child in psutil.Process().children(True) if child.name() == "mosquitto").kill()
    wait_until(lambda: is_let_in(as_node(site, "hill")))
    with as_node(site, "hill") as node:
        node.publish("byre/hill/status", json.dumps({"online": True, "task": 0}), retain=True)
        wait_until(lambda: "hill: online, with another task" in served())


def test_a_renewed_certificate_is_served_with_no_restart_and_suits_a_board_with_no_clock(site, served):
    def in_use():
        return ssl.get_server_certificate(site.settings.broker.local, ca_certs=str(site.trusted))

    old = in_use()
    site.authority.certify_broker("moved.example.org")
    wait_until(lambda: in_use() != old)
    for path in (site.trusted, site.authority.broker_certificate):
        assert authority.read_certificate(path).not_valid_before_utc.year < 2000


def test_an_existing_broker(cli, site, daemon):
    with SiteBroker(site) as theirs:
        url = f"mqtts://localhost:{theirs.port}"
        other = f'url = "{url}"\nca = "ca.pem"\nreload = ["touch", "reloaded"]\n# url'
        site.settings_file.write_text(site.settings_file.read_text().replace("# url", other, 1))
        with daemon("serve", site.folder, ready=f"broker: {url}") as output, as_node(site, "hill") as node:
            node.publish("byre/hill/status", json.dumps({"online": True, "task": site.compiled.id}))
            wait_until(lambda: "hill: online" in output())
        cli("enroll", site.folder, "dale")
        assert (site.folder / "reloaded").exists() and theirs.running
    assert "check that it runs" in cli("doctor", site.folder, status=1)


def test_the_doctor_names_each_cure(cli, site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(authority, "_BROKER_LIFE", timedelta(days=-1))
        site.authority.certify_broker("127.0.0.1")
    site.authority.key.chmod(0o644)
    Roster(site).wiring_file("vale").write_text("[[sensor]]\npart = 'dht22'")
    os.utime(site.authority.certificate, (4e9, 4e9))
    monkeypatch.setattr("byre.flashing.ports.board_ports", lambda: [str(site.folder / "byre.toml")])
    monkeypatch.setattr("os.access", lambda path, _: not str(path).endswith("byre.toml"))
    printed = cli("doctor", site.folder, status=1)
    for cure in ("`byre serve` renews it", "chmod", "no part 'dht22'", "set-ntp", "usermod", "start it with"):
        assert cure in printed
    assert site.authority.certify_broker("127.0.0.1") and not site.authority.certify_broker("127.0.0.1")
