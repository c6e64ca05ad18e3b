"""Errors, options, threads and the other pieces that every layer uses."""
