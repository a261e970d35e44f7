"""What the built-in backends share."""
