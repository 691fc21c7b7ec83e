"""A real deployment: its folder, certificates, broker, enrolled nodes and service."""
