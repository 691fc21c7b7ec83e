"""A node that scores windows of sensor readings with trees, and trains them."""
