"""Reading what users bring: datasets, result files and errata."""
