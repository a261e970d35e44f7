"""Carrying out a run and keeping what it paid for."""
