"""Stoker's side of JAX: the plugin and the primitives. private.py lists JAX's private names."""
