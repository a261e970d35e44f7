"""Calling OpenAI-compatible servers without paying twice."""
