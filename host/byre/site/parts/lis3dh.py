"""LIS3DH accelerometer."""

from byre.site.parts.base import I2cSensor
from byre_node.drivers.lis3dh import RATES_HZ


class Sensor(I2cSensor):
    addresses = (0x18, 0x19)
    rates_hz = tuple(RATES_HZ)

    channel: str = "activity_g"
