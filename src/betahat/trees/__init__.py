"""Trees, bagging, forests and boosting, on one engine."""
