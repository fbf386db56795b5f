"""Planners and steps, as pure data: no arrays, no frameworks, no LLVM."""
