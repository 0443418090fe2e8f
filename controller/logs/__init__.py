"""From a table of readings and drives that a user already has to the rows that a run would have made."""
