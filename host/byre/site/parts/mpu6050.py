"""MPU-6050 accelerometer."""

from byre.site.parts.base import I2cSensor
from byre_node.drivers.mpu6050 import RATES_HZ


class Sensor(I2cSensor):
    addresses = (0x68, 0x69)
    rates_hz = tuple(RATES_HZ)

    channel: str = "activity_g"
