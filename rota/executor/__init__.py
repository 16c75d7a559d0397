"""`rota.Executor`, which runs Python functions as jobs.

executor.py    `Executor`, as its users call it
dispatcher.py  the thread that submits the calls, follows their jobs and completes their futures
calls.py       the files that carry a call and its outcome, and the program that each job runs
"""
