"""Moves: boxes of strided loops, the form in which every plan reaches memory."""
