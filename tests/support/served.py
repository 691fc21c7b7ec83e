"""A dashboard on a real broker and coordinator, with nodes that are scripts, and a visitor over real HTTP."""

import json
import re
import struct
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode

from byre.coordinator.events import pack_subject
from byre.coordinator.service import Coordinator
from byre.dashboard.accounts import Account, Accounts
from byre.service.attachments import attach
from byre.site.settings import DashboardSettings
from byre.store.store import Store, now_ms
from byre.system.mqtt import Link
from byre_node import alerts, frames
from byre_node.frames import SCORE_FORMAT
from byre_node.kernels import readings
from byre_node.kernels.trees import CERTAIN
from support import wait_until

ODD_FARM = '<b>Ó "Súil"/..%2F & =1+1'
FARMS = {"n1": "hill", "n2": "vale", "n3": ODD_FARM}
ACCOUNTS = [
    Account("op", "operator", None),
    Account("insp", "inspector", None),
    Account("hill", "farm", "hill"),
]
PASSWORD = "correct horse battery"


@contextmanager
def in_background(start):
    """`start(stack)` returns a thing with `poll`, which one thread owns from beginning to end."""
    state, stop = SimpleNamespace(thing=None, error=None), threading.Event()

    def run():
        try:
            with ExitStack() as stack:
                state.thing = start(stack)
                while not stop.is_set():
                    state.thing.poll()
        except BaseException as error:
            state.error = error

    thread = threading.Thread(target=run)
    thread.start()
    try:
        wait_until(lambda: state.thing or state.error, 300)
        if not state.error:
            yield state.thing
    finally:
        stop.set()
        thread.join()
    if state.error:
        raise state.error


def add_accounts(folder, accounts=ACCOUNTS):
    with closing(Accounts(folder)) as known:
        for account in [] if known.all() else accounts:
            known.add(account, PASSWORD)


@contextmanager
def serving(compiled, broker, folder, ahead_ms=0, **settings):
    def start(stack):
        store = stack.enter_context(closing(Store(folder / "site.db")))
        for node, farm in FARMS.items():
            store.add_node(node, farm)
        add_accounts(folder)
        coordinator = Coordinator(compiled, store, broker.host, broker.port, retry_s=0.2)
        chosen = DashboardSettings(**{"port": 0, "timezone": "Europe/Dublin"} | settings)
        site = Site(compiled, folder, coordinator, ahead_ms)
        store.clock = lambda: now_ms() + site.ahead_ms
        site.dashboard = stack.enter_context(attach(coordinator, folder, chosen))
        stack.enter_context(coordinator)
        site.link = stack.enter_context(Link(broker.host, broker.port, ["byre/+/down"], site.on_frame))
        return site

    with in_background(start) as site:
        yield site


class Site:
    def __init__(self, compiled, folder, coordinator, ahead_ms):
        self.compiled, self.folder, self.coordinator, self.ahead_ms = compiled, folder, coordinator, ahead_ms
        self.down, self._readings = [], 0

    def poll(self):
        self.coordinator.poll(0.005)
        self.dashboard.poll()

    def on_frame(self, topic, payload):
        self.down.append((topic.split("/")[1], frames.Frame(payload)))

    def act(self, action):
        return self.dashboard.hub.act(action)

    def rows(self, query, *arguments):
        return self.act(lambda c: [tuple(row) for row in c.store.db.execute(query, arguments)])

    def now_ms(self):
        return self.dashboard.hub.now_ms()

    def send(self, node, leaf, payload, retain=False):
        """Returns once the coordinator has dealt with it, as a later message from the same client shows."""
        self.link.publish(f"byre/{node}/{leaf}", bytes(payload), retain=retain)
        seen = threading.Event()
        self.coordinator.handlers["up"] = lambda *_: (seen.set(), int("not a node's word"))
        self.link.publish(f"byre/{node}/up", b"")
        assert seen.wait(30)
        self.act(lambda _: None)

    def status(self, node, retain=False, **changes):
        self._readings += 1
        status = {
            "online": True,
            "task": self.compiled.id,
            "model": 7,
            "ready": True,
            "readings": self._readings,
        }
        self.send(node, "status", json.dumps(status | changes).encode(), retain)

    def score(self, node, cow, risk, time_ms=None):
        head = struct.pack("<q", time_ms or self.now_ms())
        head += struct.pack(SCORE_FORMAT, 0, risk > 0.5, round(risk * CERTAIN), len(cow.encode()))
        drivers = bytes([1, 255]) + bytes([160] * len(self.compiled.modalities))
        self.send(
            node, "scores", frames.encode(frames.SCORES, self.compiled.id, head + cow.encode() + drivers)
        )

    def alert(self, node, cow, kind="fever", ended=False, time_ms=None, channel=0):
        fever = int(self.compiled.channels["body_temp_c"].quantise(40.6))
        code, level = {"fever": (readings.BREACHED, fever), "risk": (alerts.AT_RISK, 30000)}.get(
            kind, (readings.STUCK, fever)
        )
        event = struct.pack(
            frames.EVENT_FORMAT, time_ms or self.now_ms(), pack_subject(cow), code + ended, channel, level
        )
        self.send(node, "alerts", frames.encode(frames.ALERTS, self.compiled.id, event))

    def visitor(self, name=None):
        visitor = Visitor(self.dashboard.url)
        if name:
            with closing(Accounts(self.folder)) as accounts:
                visitor.token = accounts.issue(name, "api")
                assert visitor.get(accounts.link(name).removeprefix(visitor.url)).status == 200
        return visitor


class Visitor:
    def __init__(self, url, *handlers):
        self.url, self.token = url, "none"
        direct = urllib.request.ProxyHandler({})
        self._opener = urllib.request.build_opener(direct, urllib.request.HTTPCookieProcessor(), *handlers)

    def get(self, path, data=None, **headers):
        try:
            response = self._opener.open(urllib.request.Request(self.url + path, data, headers), timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read().decode()
        return SimpleNamespace(status=response.status, text=text, url=response.url, headers=response.headers)

    def form_token(self):
        return re.search(r'name="csrf_token" value="([^"]+)"', self.get("/account").text)[1]

    def post(self, path, **fields):
        return self.get(path, urlencode({"csrf_token": self.form_token()} | fields).encode())

    def upload(self, path, content, name="records.csv", **fields):
        parts = [(f'name="{k}"', v.encode()) for k, v in ({"csrf_token": self.form_token()} | fields).items()]
        parts.append((f'name="file"; filename="{name}"', content))
        body = b"".join(
            b"--cut\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (k.encode(), v) for k, v in parts
        )
        return self.get(path, body + b"--cut--\r\n", **{"Content-Type": "multipart/form-data; boundary=cut"})

    def api(self, path, body=None, status=None):
        data = None if body is None else json.dumps(body).encode()
        response = self.get(f"/api/v1{path}", data, Authorization=f"Bearer {self.token}")
        assert response.status == status if status else response.status < 300, response.text
        return json.loads(response.text)
