"""Arrays as memory: allocation, overlap, maps of files, and views of bare addresses."""
