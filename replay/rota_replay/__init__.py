"""What can be learned from a log, and the simulator."""
