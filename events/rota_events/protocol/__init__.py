"""What travels between clients and workers, and on which subjects."""
