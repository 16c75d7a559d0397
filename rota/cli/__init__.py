"""The `rota` command.

main.py picks the command to run. The other commands' packages are named after the headings of `rota
--help`: jobs, debugging, cluster, workers and testing. support/ holds what they share.
"""
