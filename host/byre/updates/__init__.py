"""Look after nodes from afar: updates, orders and renewals. docs/reference/care.md describes them."""
