"""Traces, simplifies and schedules programs, and runs them."""
