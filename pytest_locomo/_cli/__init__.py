"""The locomo command, which works on finished runs and files."""
