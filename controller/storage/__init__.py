"""What users keep: checkpoints and recordings, and where they go."""
