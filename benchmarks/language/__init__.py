"""A language model and a speech encoder, from the stock exporters; run `python -m benchmarks.language --help`."""
