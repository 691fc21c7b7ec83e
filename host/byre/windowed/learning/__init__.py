"""The coordinator's mathematics, from which strategies are built. Nothing here knows of MQTT or time."""
