"""What polars and other readers say of a file, to be quoted in our own messages."""


def cause_of(error: BaseException) -> str:
    """The first line; the others give a query plan, or options that only that library has."""
    return str(error).partition("\n")[0]
