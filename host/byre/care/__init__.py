"""Look after nodes from afar: updates, orders and renewals. docs/care.md describes them."""
