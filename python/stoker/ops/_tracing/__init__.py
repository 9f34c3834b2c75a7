"""Tracing: a function is called on stand-ins, and what it does to them is recorded."""
