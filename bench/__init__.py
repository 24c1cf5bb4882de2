"""Measures what reckon and its peers cost to run. `scripts/bench` starts it."""
