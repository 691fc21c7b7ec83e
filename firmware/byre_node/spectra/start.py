"""Bring a spectra node up from its flash."""

from byre_node.compat import tidy


def main(slot: str) -> None:
    tidy(True)
    from byre_node.spectra.running import load, run_for_ever

    run_for_ever(*load(slot))
