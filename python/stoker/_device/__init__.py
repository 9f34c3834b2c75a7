"""Running on the device from Python: queues, custom calls, saved steps and profiles."""
