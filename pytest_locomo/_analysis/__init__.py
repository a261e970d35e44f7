"""From results to scores, gates and comparisons."""
