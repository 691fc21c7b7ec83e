"""The MQTT topics of Byre's nodes, which are all `byre/NODE/LEAF`. docs/reference/protocol.md lists them."""

DOWN = "down"  # the one leaf that a node reads
NODE_WRITES = ("up", "alerts", "scores", "status", "care")
_ROOT = "byre"


def of_node(node: str, leaf: str) -> str:
    return f"{_ROOT}/{node}/{leaf}"


def of_every_node(leaf: str) -> str:
    """A filter to subscribe to."""
    return of_node("+", leaf)


def split(topic: str) -> tuple[str, str]:
    """The node and the leaf. Both are empty for a topic that is not Byre's."""
    root, *rest = topic.split("/")
    return (rest[0], rest[1]) if root == _ROOT and len(rest) == 2 else ("", "")
