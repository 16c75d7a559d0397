"""What starts the workers."""
