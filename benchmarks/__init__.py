"""Speed, memory and quality, measured beside the peers. Run `python -m benchmarks --help`."""
