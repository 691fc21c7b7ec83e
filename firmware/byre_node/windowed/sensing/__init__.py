"""From readings to windows, alerts and training units."""
