"""Adapters between requests and array libraries, and the registry that finds them."""
