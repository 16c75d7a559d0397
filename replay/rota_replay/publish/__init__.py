"""Plays a scenario against a live cluster, with the simulator's fake nodes, in real time.

- `publisher` is the entry point. It takes the test-event lease, plays the scenario and cleans up.
- `keeper` goes on running the fakes between scenarios, and `kept` hands it the next one.
- `cleanup` removes the fakes and restores the configuration.
- `player` runs the scenario's script and the fake nodes.
- `remote` sends test events to the cluster, and folds its log as that grows.
"""
