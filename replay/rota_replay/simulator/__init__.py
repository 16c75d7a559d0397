"""The real cores on one virtual clock. `run.simulate` is the way in; `world` is the machinery."""
