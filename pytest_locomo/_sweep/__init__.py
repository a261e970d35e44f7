"""Many ordinary runs from one command."""
