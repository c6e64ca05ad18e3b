"""The names of the months and of the days of the week."""

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = rf"(?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
