"""The compiled loops of the tree engine. They see only arrays, and allocate nothing.

Hot loops load a row or two ahead of storing, or load in one pass and store in the next. Many
virtual machines forbid a load to pass a store whose address is not yet known, and the plain
loops run up to three times slower there. They also count with comparisons (`n += a < b`) where a
branch would be unpredictable.

Raw pointers stand in for arrays only where they save time: in the grower, whose steps pass some
thirty arrays to each other, in `walk_trees` and in `add_contributions`.
"""
