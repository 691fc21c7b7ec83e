"""The monitor's screen. Every cell is a `Text`, so nothing from the broker is taken for markup."""

import heapq
import time
from collections.abc import Iterable
from typing import Any

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from byre.monitor.decode import printable
from byre.monitor.traffic import Traffic

_PRESENCE = {"online": "green", "unheard": "yellow"}  # any other is red
_SIDE_BY_SIDE = 130  # columns
_WEAK_DBM = -80


def draw(traffic: Traffic, address: str, connected: bool, width: int, height: int) -> RenderableType:
    facts, wide = traffic.snapshot(), width >= _SIDE_BY_SIDE
    lists = 1 if wide else 2
    room = max(lists + 1, height - 5 - 3 * (lists + 1))  # rows, less the header and each list's frame
    rows = max(1, room // (lists + 1))
    topics, nodes = _topics(facts["topics"], rows), _nodes(facts["nodes"], rows)
    middle: RenderableType = Group(nodes, topics)
    if wide:
        middle = grid = Table.grid(expand=True)
        grid.add_column(ratio=1)
        grid.add_column(ratio=1)
        grid.add_row(nodes, topics)
    tail = [
        (time.strftime("%H:%M:%S", time.localtime(at)), topic[:32], str(size), Text(text, "red" * corrupt))
        for at, topic, size, text in traffic.tail(room - lists * rows)
        for corrupt in [text.startswith("CORRUPT")]
    ]
    return Group(
        _header(facts, address, connected), middle, _list("Latest", "time|topic|>bytes|*message", tail)
    )


def _header(facts: dict[str, Any], address: str, connected: bool) -> Panel:
    broker, round_ = facts["broker"], facts["round"]

    def rate(key: str) -> str:
        return f"{broker[key] / 60:,.1f}" if isinstance(broker.get(key), int | float) else "?"

    load = Text("The broker has sent no $SYS figures.", "dim")
    if broker:
        load = Text(f"clients {broker.get('clients', '?')}   ")
        load.append(f"dropped {broker.get('dropped', '?')}", "bold red" if broker.get("dropped") else "")
        load.append(f"   msg/s {rate('received_a_minute')} in, {rate('sent_a_minute')} out")
        load.append(f"   B/s {rate('bytes_received_a_minute')} in, {rate('bytes_sent_a_minute')} out")
    seen = Text(
        f"in {facts['seconds']:.0f} s: {sum(t['messages'] for t in facts['topics'].values()):,} messages, "
    )
    seen.append(f"{facts['foreign']:,} not Byre's, ")
    seen.append(f"{facts['corrupt']:,} corrupt", "bold red" if facts["corrupt"] else "")
    if facts["refused"]:
        seen.append(f"; may not read {printable(', '.join(facts['refused']))}", "yellow")
    progress = Text("No training round has been seen.", "dim")
    if round_:
        done = 20 * (round_["answered"] + round_["refused"]) // round_["asked"]
        progress = Text(f"round {round_['round']}.{round_['phase']} {'█' * done}{'░' * (20 - done)} ")
        progress.append(f"{round_['answered']} of {round_['asked']} answered, {round_['refused']} refused")
        if waiting := round_["waiting_for"]:
            progress.append(f"; waits for {printable(', '.join(waiting[:10]))}", "yellow")
    for line in (load, seen, progress):
        line.no_wrap, line.overflow = True, "ellipsis"
    title = Text(f"{printable(address)}  {broker.get('version', '')}".strip(), "bold")
    title.append("" if connected else "  CONNECTION LOST; trying again", "bold red")
    return Panel(Group(load, seen, progress), title=title, title_align="left", border_style="dim")


def _topics(topics: dict[str, Any], count: int) -> Panel:
    busiest = heapq.nlargest(
        count, topics.items(), key=lambda item: (item[1]["per_second"], item[1]["bytes"])
    )
    rows = [
        (
            printable(name),
            f"{t['messages']:,}",
            f"{t['bytes']:,}",
            f"{t['per_second']:.1f}",
            str(t["corrupt"] or ""),
        )
        for name, t in busiest
    ]
    return _list(f"Topics: {len(topics):,}, busiest first", "*topic|>messages|>bytes|>msg/s|>corrupt", rows)


def _nodes(nodes: dict[str, Any], count: int) -> Panel:
    rows = [
        (
            printable(name) + (f"  {node['complaint']}" if node["complaint"] else ""),
            Text(node["presence"], _PRESENCE.get(node["presence"], "bold red")),
            "" if node["quiet_s"] is None else f"{node['quiet_s']:.0f} s",
            "" if node["heap_free"] is None else f"{node['heap_free'] // 1024:,} KiB",
            ""
            if node["rssi"] is None
            else Text(f"{node['rssi']} dBm", "yellow" * (node["rssi"] < _WEAK_DBM)),
            "" if node["model"] is None else f"{node['model']:08x}",
        )
        for name, node in heapq.nsmallest(
            count, nodes.items(), lambda n: (n[1]["presence"] == "online", n[0])
        )
    ]
    online = sum(node["presence"] == "online" for node in nodes.values())
    title = f"Nodes: {online:,} of {len(nodes):,} online, troubled first"
    return _list(title, "*node|presence|>quiet|>free heap|>signal|model", rows)


def _list(title: str, columns: str, rows: Iterable[Iterable[str | Text]]) -> Panel:
    """A column marked * takes the spare width, and one marked > is set to the right."""
    table = Table(box=None, expand=True, pad_edge=False, header_style="dim")
    for name in columns.split("|"):
        right, ratio = name[0] == ">", 1 if name[0] == "*" else None
        table.add_column(name.lstrip("*>"), justify="right" if right else "left", ratio=ratio, no_wrap=True)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(cell) for cell in row))
    return Panel(table, title=Text(title, "bold"), title_align="left", border_style="dim")
