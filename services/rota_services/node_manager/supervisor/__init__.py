"""The parent of a node's jobs: one small process that outlives any node-manager.

Only a parent learns an exit code, so the parent must be the part that has no reason to crash or to
be upgraded. It has one thread, talks to nothing but a private socket, and imports all its code as
it starts. It keeps the timers that must fire while the node-manager is dead, and leaves when it
has no manager and nothing runs.
"""
