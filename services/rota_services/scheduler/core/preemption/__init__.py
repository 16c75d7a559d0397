"""The preemption of the core."""
