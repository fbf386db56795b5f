"""Permute the axes of an array within its own memory.

The work is a list of hops, each of which copies live bytes into memory that holds none.
`swaps` and `slabs` plan the hops, and `hops` runs them or takes them back.
"""
