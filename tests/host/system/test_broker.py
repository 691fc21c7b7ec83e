import socket

import psutil
import pytest

from byre.errors import ByreError
from byre.system import broker as broker_module
from byre.system.broker import LocalBroker


def test_it_listens_on_loopback_alone_and_keeps_its_port(broker):
    port = broker.port
    broker.stop()
    assert not broker.running
    broker.start()
    listening = psutil.Process(broker._process.pid).net_connections()
    assert [tuple(each.laddr) for each in listening] == [("127.0.0.1", port)]


def test_a_lost_race_for_a_port_is_retried(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        ports, free_port = [rival.getsockname()[1]], broker_module.free_port
        monkeypatch.setattr(broker_module, "free_port", lambda: ports.pop() if ports else free_port())
        with LocalBroker(tmp_path / "a földer") as broker:
            assert broker.running and not ports and broker.port != rival.getsockname()[1]


def test_a_bad_setting_is_named(tmp_path):
    with pytest.raises(ByreError, match="no_such_setting"):
        LocalBroker(tmp_path, ["no_such_setting 1"]).start()
