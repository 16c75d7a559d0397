"""The vocabulary: inputs, facts, the state they fold into, the log and the bus."""
