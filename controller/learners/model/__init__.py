"""The Gaussian-process regression that the model-based learners share."""
