"""The rig learner against tuned PIDs and against SAC."""
