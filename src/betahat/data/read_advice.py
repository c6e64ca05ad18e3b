"""How a message names an option for reading a file."""

import shlex

from betahat.core.caller import has_flag, is_command, option


def with_option(name: str, value: object) -> str:
    """An option for reading, as the user has to write it. Of the functions, only `read` has them."""
    call, typed = f"bh.read(path, {name}={value!r})", option(name)
    if not is_command():
        return call
    if not has_flag(name):
        return f"Python's {call}"
    if value is False:
        return f"--no-{typed[2:]}"
    items = (value or [""]) if isinstance(value, list) else [value]
    return " ".join(f"{typed} {shlex.quote(str(item))}" for item in items)
