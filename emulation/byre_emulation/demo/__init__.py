"""`byre demo`: simulated farms, trained and then shown live."""
