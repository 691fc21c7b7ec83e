"""What a windowed task's file may say, and how it is compiled for the node."""
