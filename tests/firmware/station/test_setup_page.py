"""The ESP32's Wi-Fi logic, on MicroPython's own sockets and a model of the radio."""

from byre.system.processes import free_port

SCENARIO = """
import asyncio
from byre_node.boards.setup import PORT
PORT[0], radio = %d, rig.frozen
async def visit(form):
    reader, writer = await asyncio.open_connection("127.0.0.1", PORT[0])
    head = "%%s / HTTP/1.1\\r\\nContent-Length: %%d\\r\\n\\r\\n" %% ("POST" if form else "GET", len(form))
    writer.write((head + form).encode())
    await writer.drain()
    page = await reader.read(-1)
    await writer.wait_closed()
    return page.decode().split("<p>")[1].split("<form")[0]
station.set_time(NOW)
radio.access_points["second"] = "password-2"
await rig.wait(90)
rig.report([radio.WLAN.wanted[0], dict(radio.own_point)])
radio.access_points.clear()
radio.access_points["Gwen's café"] = "a&b c+d=100%%"
await rig.wait(260)
rig.report(dict(radio.own_point))
right = "name=Gwen%%27s+caf%%C3%%A9&password=a%%26b+c%%2Bd%%3D100%%25&setup="
for form in (right + "guess", "name=x&password=wrong-one&setup=abcd-efgh", "", right + "ABCD-efgh"):
    rig.report([await visit(form), bool(radio.own_point)])
    await rig.send("cow=7,body_temp_c=38.5\\n")
    await rig.wait(80)
rig.report([radio.WLAN(0).isconnected(), dict(radio.own_point), len(rig.taken), open("wifi").read()])
"""


def test_a_node_tries_each_network_and_then_asks_the_farmer(wired):
    networks = [["first", "password-1"], ["second", "password-2"]]
    settings = {
        "board": "esp32",
        "host": "127.0.0.1",
        "port": free_port(),
        "setup": ["byre-hill", "abcd-efgh"],
    }
    joined, point, *pages, end = wired(
        "[lines]\nrx = 4\ntx = 5", SCENARIO % free_port(), wifi=networks, **settings
    )
    assert joined == ["second", {}]
    assert point == {"essid": "byre-hill", "password": "abcd-efgh", "authmode": 3}
    starts = ["That is not the set-up", "Trying", "That did not work: network not found", "Trying"]
    assert all(
        page.startswith(start) and is_open for (page, is_open), start in zip(pages, starts, strict=True)
    )
    assert end[:3] == [True, {}, 4] and "a&b c+d=100%" in end[3]
