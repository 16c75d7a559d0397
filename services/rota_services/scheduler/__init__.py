"""The scheduler: the only writer of the log, and the maker of every decision."""
