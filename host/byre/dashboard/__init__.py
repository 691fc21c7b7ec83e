"""The web dashboard and JSON API. `byre.service.attachments` runs them beside a coordinator."""
