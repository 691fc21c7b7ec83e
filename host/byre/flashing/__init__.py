"""Put a node on a real board, and talk to it over its serial port."""
