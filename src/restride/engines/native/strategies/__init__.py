"""Choose a kernel for each move, or one for several. None of this generates code."""
