"""What the node asks of a module in `boards`. This is for the type checker alone."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    class Stream(Protocol):
        """The part of MicroPython's asyncio stream that the node uses."""

        async def readinto(self, buffer: memoryview) -> int:
            """Wait for some bytes and return how many, or 0 once the peer has closed."""

        def write(self, data: bytes | bytearray | memoryview) -> None: ...

        async def drain(self) -> None: ...

        async def wait_closed(self) -> None:
            """Close the connection."""

    class Board(Protocol):
        def entropy(self) -> bytes:
            """32 secret bytes. A seeded emulated board gives its seed, so mix in a counter."""

        async def open_stream(self, host: str, port: int, tls: dict[str, Any] | None = None) -> Stream:
            """Connect, or raise OSError. `tls` holds `ca` (PEM text) and `name`, which are verified."""
