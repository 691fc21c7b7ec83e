"""Take over the herd's states from a flash of format 1."""

import os

from byre_node.compat import const, zeros
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.sensing.rows import Rows

_PAGE_BYTES = const(4000)


def migrate(storage: Storage, rows: "Rows", places: int, words: int) -> None:
    """Format 1 kept the states unpacked and in the herd's order, in pages named 0, 1, 2 and so on."""
    pages = [name for name in storage.names() if name.isdigit()]
    each, state = max(1, min(places, _PAGE_BYTES // (2 * words))), zeros("H", words)
    for page in pages:
        with storage.open(page) as file:
            for place in range(int(page) * each, min(places, (int(page) + 1) * each)):
                if file.readinto(state) == 2 * words:  # type: ignore[attr-defined]
                    rows.write(place, state)
    rows.commit()
    if "tried" not in os.listdir():  # an update on trial may yet go back to firmware that reads them
        for page in pages:
            storage.remove(page)
