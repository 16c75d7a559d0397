"""Measures Rota beside its baselines. Run `python -m benchmarks`."""
