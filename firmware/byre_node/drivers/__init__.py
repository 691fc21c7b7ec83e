"""One file a part. A sensor's has `async def read(station, sensor, values)`, which never blocks for long.

It returns its measurements, in the order of `sensor["channels"]`, or raises. Each read sets the part up
afresh, so one that lost power or was plugged in again needs no restart.
"""
