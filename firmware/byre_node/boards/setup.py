"""A page on the node's own Wi-Fi, on which the farmer gives it a new network. Scoring goes on meanwhile."""

import asyncio

from byre_node.compat import const, seldom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PORT = [80]
_MAX_BYTES = const(2048)
_PATIENCE_S = const(10)
_PAGE = const(
    "HTTP/1.0 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nCache-Control: no-store\r\n\r\n"
    "<!doctype html><html lang=en><meta name=viewport content='width=device-width'><title>Byre set-up</title>"
    "<style>body{font:20px sans-serif;margin:1em}input,button{display:block;font:inherit;margin:0 0 1em}"
    "</style><h1>Byre set-up</h1><p>%s<form method=post>"
    "<label>The farm's Wi-Fi name<input name=name required autocapitalize=off></label>"
    "<label>Its password<input name=password type=password></label>"
    "<label>The set-up password on the label<input name=setup type=password required></label>"
    "<button>Connect</button></form>"
)


@seldom
def _decode(text: bytes) -> str:
    """A form's field."""
    parts = text.replace(b"+", b" ").split(b"%")
    return (
        parts[0] + b"".join(bytes((int(part[:2].decode(), 16),)) + part[2:] for part in parts[1:])
    ).decode()


class Setup:
    """`offered` is a network that the farmer has given and the node has yet to try."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._name, self._password = settings["setup"]
        self.offered: list[str] | None = None
        self.news = "This node can't reach the farm's Wi-Fi. It is still watching the herd."
        self._visitors = 0

    async def open(self) -> None:
        import network

        point = self._point = network.WLAN(network.AP_IF)
        point.active(True)
        point.config(essid=self._name, password=self._password, authmode=network.AUTH_WPA2_PSK)
        # On the access point's own address, so that nobody on another network can reach it.
        try:
            self._server = await asyncio.start_server(self._visit, point.ifconfig()[0], PORT[0])
        except OSError:
            point.active(False)
            raise

    @property
    def in_use(self) -> bool:
        return bool(self._point.status("stations"))

    async def close(self) -> None:
        self._server.close()
        await self._server.wait_closed()
        self._point.active(False)

    async def _visit(self, reader: "Any", writer: "Any") -> None:
        self._visitors += 1
        try:
            if self._visitors <= 3:  # each costs heap
                await asyncio.wait_for(self._answer(reader, writer), _PATIENCE_S)
        except (OSError, ValueError, EOFError, MemoryError, asyncio.TimeoutError):
            pass
        self._visitors -= 1
        await writer.wait_closed()

    async def _answer(self, reader: "Any", writer: "Any") -> None:
        request = b""
        while b"\r\n\r\n" not in request:
            more = await reader.read(256)
            if not more or len(request) > _MAX_BYTES:
                return
            request += more
        head, form = request.split(b"\r\n\r\n", 1)
        news = self.news
        if head.startswith(b"POST"):
            size = int(head.lower().partition(b"content-length:")[2].split(b"\r")[0].decode())
            if size > _MAX_BYTES:
                return
            if size > len(form):
                form += await reader.readexactly(size - len(form))
            news = await self._take(form)
        writer.write((_PAGE % news).encode())
        await writer.drain()

    @seldom
    async def _take(self, form: bytes) -> str:
        pairs = [field.partition(b"=") for field in form.split(b"&")]
        fields = {name: _decode(value) for name, _, value in pairs}
        name, password = fields.get(b"name", ""), fields.get(b"password", "")
        if fields.get(b"setup", "").strip().lower() != self._password:
            await asyncio.sleep(1)
            return "That is not the set-up password."
        if not 0 < len(name.encode()) <= 32 or (password and not 8 <= len(password.encode()) <= 64):
            return "A Wi-Fi name has up to 32 letters, and its password 8 to 64."
        self.offered = [name, password]
        self.news = "Trying it. If it works this network closes; if not, load this page again in a minute."
        return self.news
