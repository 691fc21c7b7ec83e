"""From the firmware's source to the files on a node's flash."""
