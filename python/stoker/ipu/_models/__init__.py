"""The methods that the IPU adds to Keras's models."""
