"""Choose a kernel for each move, or one for several. All of this is pure Python."""
