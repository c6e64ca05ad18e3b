"""R's formulas, and the design that a formula and a table make."""
