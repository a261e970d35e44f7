"""Tests of a backend that need no dataset: ``locomo_user`` and conformance, on one driver."""
