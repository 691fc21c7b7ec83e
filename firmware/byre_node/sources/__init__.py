"""Where readings come from. Each module has `async def run(node, settings)`, which feeds `node.pipeline`."""
