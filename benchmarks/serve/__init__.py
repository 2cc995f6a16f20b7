"""The race over HTTP: `python -m benchmarks.serve --help`."""
