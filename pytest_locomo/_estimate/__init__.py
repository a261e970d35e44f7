"""What a run would cost, worked out without calling a model."""
