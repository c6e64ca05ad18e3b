"""R's formula language: its grammar, its terms and its functions."""
