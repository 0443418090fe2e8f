"""Comparing learners on a simulated plant, in-process and in lockstep."""
