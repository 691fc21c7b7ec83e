"""The strategies of networks, one to a file."""
