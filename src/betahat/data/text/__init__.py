"""What text means, in a file or a frame: numbers, dates, labels or missing values."""
