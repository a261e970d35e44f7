"""Answering a question, and deciding how good the answer is."""
