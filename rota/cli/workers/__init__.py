"""The commands that each run one of the three workers."""
