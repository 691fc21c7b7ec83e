"""From stored history to private replies."""
