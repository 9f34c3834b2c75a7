"""Running on the device from Python: queues, strategies, saved steps and profiles."""
