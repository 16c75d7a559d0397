"""The checks of `rota doctor`. A check changes nothing, and says how to fix what it finds.

checks.py    chooses the checks that apply
machine.py   this machine's programs, and the cluster's folder
trial.py     one real job, run on this machine
workers.py   the health of the workers on this machine
cluster.py   the server, scheduler, nodes, jobs and pools, as a client sees them
findings.py  the result of a check
"""
