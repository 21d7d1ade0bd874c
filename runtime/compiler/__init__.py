"""From a Python function to loops: trace, simplify, lower, schedule, run."""
