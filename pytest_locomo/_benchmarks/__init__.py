"""Each benchmark's declaration and reader. Nothing else knows a category's name."""
