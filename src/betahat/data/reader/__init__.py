"""Table files as people save them: their formats, their layout and the meaning of their cells."""
