"""Arrays in files, which may be larger than memory."""
