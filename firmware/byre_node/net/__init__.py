"""The node's MQTT connection."""
