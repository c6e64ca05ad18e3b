"""Tables that go into a paper: their contents, their layout, and the files that hold them."""
