"""How the farms are now. Pages, metrics and messages all read it from here."""
