"""Races nnc against other inference engines; run `python -m benchmarks --help`."""
