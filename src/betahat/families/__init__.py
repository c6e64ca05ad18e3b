"""What a model assumes of its outcome, what it minimises, and how its predictions are scored."""
