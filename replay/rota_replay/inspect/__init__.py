"""Reading a log to see what happened: past states, histories and explanations."""
