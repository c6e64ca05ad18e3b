"""What robust and quantile regression share: each solves sum(x * score(residual)) = 0."""
