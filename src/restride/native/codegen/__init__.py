"""From Python functions to machine code."""
