"""Gateways in this process: on a broker for `byre fleet`, and with none for the studies."""
