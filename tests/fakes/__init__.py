"""Loopback servers that stand in for models and hosted memory systems."""
