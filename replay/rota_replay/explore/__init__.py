"""Hunting ordering faults: many scenarios, each played on the simulator and then judged."""
