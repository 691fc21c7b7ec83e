"""The web dashboard and JSON API. `service.attach` runs them, and the integrations, beside a coordinator."""
