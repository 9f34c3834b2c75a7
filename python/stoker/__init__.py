"""Stoker: a TFRecord input engine and an XLA device for the CPU."""
