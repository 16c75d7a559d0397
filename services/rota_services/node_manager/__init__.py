"""The node-manager: starts, signals and reaps the work of one node."""
