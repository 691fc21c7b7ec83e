"""The site's database, and the audit log inside it."""
