"""Are the rows independent?"""
