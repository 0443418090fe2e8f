"""`make bench`: tickwise beside its peers and the machine's floor, in one run."""
