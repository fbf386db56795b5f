"""The functions that users call: each checks its arguments and hands a request to an adapter."""
