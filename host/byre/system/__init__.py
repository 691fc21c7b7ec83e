"""Files, processes, outside programs and MQTT."""
