"""From terms and a table to rows: the outcome, the roles and the encoding."""
