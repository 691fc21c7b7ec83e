"""The board layer: all that differs between an ESP32, the emulated board and the unix port.

Each module here has the functions that `byre_node.board.Board` lists. One with a radio of its own also has
`wake_radio`, `wifi_state`, `signal_dbm` and `keep_online`.
"""
