"""Generators for the code around the kernels: walking blocks, threads, and calls from Python."""
