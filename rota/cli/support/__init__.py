"""What several commands share: options, output, and access to a cluster or a log."""
