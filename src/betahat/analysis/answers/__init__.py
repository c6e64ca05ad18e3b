"""The answer to each question that a formula asks: of a number, a curve, a factor or an interaction."""
