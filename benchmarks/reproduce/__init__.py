"""Both papers' experiments, run again. See docs/results.md."""
