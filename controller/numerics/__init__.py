"""The compiled building blocks that learners share."""
