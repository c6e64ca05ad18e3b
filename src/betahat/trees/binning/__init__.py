"""From features to the small integers on which trees split."""
