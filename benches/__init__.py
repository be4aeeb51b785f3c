"""Benchmarks: `python -m benches` measures, and `python -m benches.report` renders."""
