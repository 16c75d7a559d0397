"""What `rota web` needs beyond a log. The page and its server are in `rota_replay.web`.

- `cluster_link` stays in touch with a cluster, acts on its jobs and reads their output.
- `run_output` reads the output of the jobs of a `rota run`.
"""
