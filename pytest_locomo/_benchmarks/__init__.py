"""Each benchmark's reader, prompts and categories. Nothing else knows a category's name."""
