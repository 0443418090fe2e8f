"""From the summaries of trials or runs to tables, CSV files, figures and a page."""
