"""Scenarios, which describe what happens to fake nodes and jobs, in a simulation or live.

| Module   | Holds                                                      |
|----------|------------------------------------------------------------|
| model    | Scenarios, their steps, and every kind of action           |
| reader   | Reading a scenario's file, and how each step is written    |
| writer   | Writing a scenario so that it reads back the same          |
| editing  | Adding an expectation, and leaving steps out               |
| script   | Which steps are due in a run, and whether it met `expect`  |
| patterns | Matching facts against the patterns of `when` and `expect` |
"""
