"""The way from a request to an engine: adapters, their registry, and the prepared call."""
