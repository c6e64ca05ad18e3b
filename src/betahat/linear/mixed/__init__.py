"""Linear mixed models, with the terms of lme4."""
