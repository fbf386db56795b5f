"""The engine that needs no generated code."""
