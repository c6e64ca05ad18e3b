"""Do the errors have the spread and shape that the intervals assume?"""
