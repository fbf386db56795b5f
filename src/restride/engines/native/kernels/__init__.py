"""Generators for the kernels. Each is specialised by item size and kind, never by shape."""
