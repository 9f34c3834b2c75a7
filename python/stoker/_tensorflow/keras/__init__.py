"""Keras's TensorFlow trainer on the device."""
