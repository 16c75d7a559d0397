"""Makes a new file from a log: a redacted log, a smaller log, or a scenario.

- `redact` replaces the names in a log, so that it can be shared (`rota log export --redact`).
- `shrink` cuts a log down to the few facts that break one rule (`rota shrink`).
- `repairs` alters a shrunken log when cuts alone leave a second rule broken.
- `extract` writes a scenario that repeats a log (`rota log scenario`).
"""
