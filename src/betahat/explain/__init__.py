"""What a fitted model has learned: importance, partial dependence and effects."""
