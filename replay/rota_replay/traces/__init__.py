"""Real clusters' histories, read as workloads: the Standard Workload Format and `sacct` output."""
