"""`rota run`: runs one jobs file to its end, with all three workers in this process.

runner.py    starts or resumes a run, and handles signals
identity.py  checks that an existing log belongs to this jobs file
progress.py  counts jobs as they end, and notices when the rest can never start
summary.py   the result of a run
output.py    reads a job's output from the run's folder
"""
