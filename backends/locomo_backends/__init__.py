"""The built-in backends. Choose them by name: the modules here are private."""
