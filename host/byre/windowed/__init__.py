"""Tasks that score windows of sensor readings with trees."""
