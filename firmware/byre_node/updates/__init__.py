"""Orders from the site: updates, logs and restarts. docs/reference/care.md says how they work.

These plug-ins are in the heap only while they are used. `station/remote.py` loads them.
"""
