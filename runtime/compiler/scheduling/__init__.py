"""From tasks to the steps that run them, and a place in memory for each buffer."""
