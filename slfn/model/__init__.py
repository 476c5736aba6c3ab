"""What a fit leaves: the inputs' map, the network, the targets, and their file."""
