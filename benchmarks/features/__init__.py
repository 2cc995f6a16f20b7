"""Each feature through each interface: `python -m benchmarks.features --help`."""
