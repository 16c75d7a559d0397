"""Looking after a log: archiving, copying and verifying it."""
