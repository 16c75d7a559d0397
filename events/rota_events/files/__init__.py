"""Reading the files that people write: jobs and configurations, and what scenarios share of them.

- `text`: opening a file, and turning its bytes into text.
- `document` and `document_node`: YAML or JSON as a tree whose values know their line.
- `value_count`: how many values a document has, before its tree is built.
- `units` and `begin`: amounts, durations, signals and array indexes, and when a job may begin.
- `jobs` and `config`: the fields of a jobs file and of a configuration.
- `flags` and `job_flags`: flags as a file's values, and the job that `rota submit`'s describe.
- `script` and `sbatch`: a job's script, and its `#SBATCH` lines.
- `remarks`: what a user should know of jobs that are accepted.
- `submitter`: what a job takes from the shell that submits it.
"""
