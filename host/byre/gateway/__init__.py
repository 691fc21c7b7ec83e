"""A node on a farm's PC, which reads the farm's exported files."""
