"""Runs jobs as pods. One node-manager makes a Rota node of each selected Kubernetes node.

- `core` decides for one node, with no I/O. `views` is what it is told of pods and nodes, `calls`
  what it asks of Kubernetes, `records` what it saves, and `offers` works out what the node offers.
- `backend` joins one core to Kubernetes, `nodes` starts one for each node, and `manager` checks
  the settings.
- `api` makes the requests, `objects` reads their answers, and `rights` lists what they need.
- `template` reads a site's pod template, and `pods` makes a job's pod from it.
- `output` copies a pod's log into the node's folder.
"""
