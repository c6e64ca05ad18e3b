"""Is the form of the model right?"""
