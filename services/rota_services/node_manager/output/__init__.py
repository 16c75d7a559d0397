"""The output of jobs: its files, and the server that answers `rota logs`."""
