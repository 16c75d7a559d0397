"""The client's side of `rota shell`.

- `session` takes a job from its submission to its end, and keeps its lease meanwhile.
- `link` carries input and output between this process and the job's node.
- `local` is this process's own terminal, or the pipes that stand in for one.
"""
