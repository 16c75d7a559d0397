"""What users describe: jobs, configurations and amounts of resources."""
