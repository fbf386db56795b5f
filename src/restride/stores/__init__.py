"""Arrays that may exceed memory, and the one loop that copies between them a block at a time."""
