"""From the journal's rows to figures: tallies, curves, summaries, budgets and telemetry."""
