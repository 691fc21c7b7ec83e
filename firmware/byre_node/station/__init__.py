"""What a node on a farm has beyond a node in a test: a clock, sensors, signals, a console and a guard.

They are loaded when the settings have a "station". `machine` is imported late, so that CPython
can load these files.
"""
