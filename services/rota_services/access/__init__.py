"""Decides who may do what. Rota checks no secret itself: it configures NATS, which does.

- `members` keeps the list of a cluster's members, and `keys` makes their keys and certificates.
- `roles` says which subjects each role may use.
- `servers` writes the servers' configuration, and `reloading` has them read it again.
- `kubernetes_secret` keeps the keys and members of the Helm chart's cluster in a Secret.
"""
