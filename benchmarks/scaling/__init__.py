"""How the time and the memory of a compilation grow with the model; run `python -m benchmarks.scaling --help`."""
