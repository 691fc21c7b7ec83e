"""Byre for other systems: Prometheus, Home Assistant and an alert webhook.

See docs/reference/integrations.md.
"""
