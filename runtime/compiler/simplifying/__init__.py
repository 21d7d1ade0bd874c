"""From a trace to operations on strided values at one call's sizes, each done once."""
