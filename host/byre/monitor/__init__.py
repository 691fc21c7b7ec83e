"""A live view of any MQTT broker: `traffic` counts, `decode` reads payloads, and `screen` draws."""
