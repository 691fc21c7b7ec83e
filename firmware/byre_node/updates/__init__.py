"""Orders from the site: updates, logs and restarts. docs/reference/care.md says how they work.

This code is in the heap only while it is used. `station/remote.py` loads it.
"""
