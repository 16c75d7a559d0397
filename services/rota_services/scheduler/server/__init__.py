"""The live scheduler: its shell on a bus, with its inbox, answers and commit point."""
