import re
import ssl
import stat
import urllib.request
from contextlib import closing

import pytest
import trustme

from byre.dashboard.accounts import Accounts
from byre.dashboard.website import make_website
from byre.errors import ByreError
from support import byre
from support.served import PASSWORD, Visitor, serving


def routes(site, method, farm="hill"):
    """Every route, so that a new one is tested without being listed."""
    for rule in make_website(site.dashboard.hub, False).url_map.iter_rules():
        if method in rule.methods and rule.endpoint not in ("static", "access.sign_in", "api.health"):
            path = rule.rule.replace("<name:farm>", farm).replace("<name:animal>", "c1")
            yield path.replace("<int:alert>", "1")


def test_nothing_but_health_is_open_without_signing_in(site):
    stranger = site.visitor()
    for path in routes(site, "GET"):
        answer = stranger.get(path)
        assert answer.status == 401 or "/sign-in" in answer.url, path
    for path in routes(site, "POST"):
        answer = stranger.post(path)
        assert answer.status == 401 or "/sign-in" in answer.url, path
    assert stranger.get("/health").status == 200


def test_a_farm_sees_and_touches_itself_alone(site):
    for node in ("n2", "n1"):
        site.status(node)
        site.score(node, "c1", 0.9)
        site.alert(node, "c1")
    farmer = site.visitor("hill")
    for path in routes(site, "GET"):
        answer = farmer.get(path)
        assert answer.status == 200 and not re.search(r"\b(vale|n2)\b", answer.text), path
    for path in routes(site, "GET", "vale"):
        assert "vale" not in path or farmer.get(path).status == 404, path
    assert farmer.post("/farms/vale/records", what="calving=1", animal="c1").status == 404
    assert farmer.post("/farms/hill/alerts/1").status == 404  # which is the other farm's
    assert farmer.post("/learning", action="pause").status == 403
    farmer.api("/learning", {"action": "pause"}, status=403)
    assert farmer.post("/farms/hill/alerts/2").status == 200
    assert site.rows("SELECT farm FROM alerts WHERE acknowledged_by NOT NULL") == [("hill",)]


def test_an_inspector_reads_everything_and_changes_nothing(site):
    site.status("n1")
    site.alert("n1", "c1")
    inspector = site.visitor("insp")
    assert all(inspector.get(path).status == 200 for path in routes(site, "GET"))
    assert "Acknowledge" not in inspector.get("/farms/hill").text
    for path in set(routes(site, "POST")) - {"/sign-out", "/account"}:
        if path.startswith("/api"):
            inspector.api(path.removeprefix("/api/v1"), {}, status=403)
        else:
            assert inspector.post(path, action="pause").status == 403, path


def test_a_form_without_its_token_changes_nothing(site):
    operator, other = site.visitor("op"), site.visitor("insp")
    for token in ("", other.form_token()):
        assert operator.post("/learning", action="pause", csrf_token=token).status == 400
    assert operator.get("/api/v1/learning", b'{"action": "pause"}').status == 401  # a cookie is not enough
    assert not site.act(lambda coordinator: coordinator.paused)


def test_passwords_sessions_and_guessing(site):
    visitor, phone = site.visitor(), site.visitor("op")
    assert visitor.post("/sign-in", name="op", password="wrong").status == 401
    assert visitor.post("/sign-in?next=//127.0.0.1:1/", name="OP", password=PASSWORD).url == f"{visitor.url}/"
    assert visitor.post("/account", old=PASSWORD, new="short").status == 400
    assert visitor.post("/account", old=PASSWORD, new="another long one").status == 200
    assert "/sign-in" in phone.get("/").url
    visitor.post("/sign-out")
    assert "/sign-in" in visitor.get("/").url
    statuses = [visitor.post("/sign-in", name="op", password=f"guess {n}").status for n in range(6)]
    assert statuses == [401] * 5 + [429]
    secrets = site.folder / "secrets" / "accounts.db"
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o600 and b"another long one" not in secrets.read_bytes()


def test_accounts_from_the_command_line_take_effect_at_once(site):
    folder = site.folder
    assert "no farm 'hil'" in byre("accounts", "add", folder, "ann", "--farm", "hil", status=1).stderr
    password = byre("accounts", "add", folder, "ann", "--farm", "vale").stdout.strip()
    ann = site.visitor()
    assert ann.post("/sign-in", name="ann", password=password).url.endswith("/farms/vale")
    with closing(Accounts(folder)) as accounts:
        accounts.remove("ann")
    assert "/sign-in" in ann.get("/").url


def test_beyond_loopback_it_insists_on_tls(dairy, broker, tmp_path):
    with pytest.raises(ByreError, match="needs TLS"), serving(dairy, broker, tmp_path, listen="0.0.0.0"):
        pass
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "web.pem")
    authority.configure_trust(trust)
    with serving(dairy, broker, tmp_path, certificate="web.pem", key="web.pem") as site:
        visitor = Visitor(site.dashboard.url, urllib.request.HTTPSHandler(context=trust))
        assert visitor.url.startswith("https:") and "Secure" in visitor.get("/sign-in").headers["Set-Cookie"]


def test_a_link_signs_in_once(site):
    with closing(Accounts(site.folder)) as accounts:
        link = accounts.link("op")
    owner, other = site.visitor(), site.visitor()
    path = link.removeprefix(owner.url)
    urllib.request.urlopen(urllib.request.Request(link, method="HEAD")).close()
    assert owner.get(path).status == 200
    assert other.get(path).status == 401 and "/sign-in" in other.get("/").url
    owner.post("/sign-out")
    assert owner.get(path).status == 401


def test_a_new_password_ends_the_token_and_links(site):
    with closing(Accounts(site.folder)) as accounts:
        held = {use: accounts.issue("op", use) for use in ("api", "link", "session")}
        others = accounts.issue("insp", "api")
        assert all(accounts.holder(token, use) for use, token in held.items())
        assert site.visitor("op").post("/account", old=PASSWORD, new="another long one").status == 200
        assert not any(accounts.holder(token, use) for use, token in held.items())
        assert accounts.holder(others, "api")
