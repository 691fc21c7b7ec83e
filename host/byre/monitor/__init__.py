"""A live view of a broker: `listening` subscribes, `traffic` counts, `decode` reads, `screen` draws."""
