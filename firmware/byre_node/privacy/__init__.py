"""What keeps a farm's readings private: its stored history, the noise, and the account of what was spent."""
