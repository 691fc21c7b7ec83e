"""`byre serve`, and the jobs that take in a whole site."""
