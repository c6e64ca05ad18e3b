"""Is the data right?"""
