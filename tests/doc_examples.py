"""The examples in the manual. `make examples` runs this, to rewrite their outputs and pictures.

A page's `python` blocks run in order, in one scope. A `text` block right after one shows what it
prints, and a line of `...` there stands for any lines. A picture in `images/` that comes next shows
the figure that the example's last line makes.
"""

import ast
import contextlib
import io
import re
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```"
    r"(?:\n\n```text\n(?P<output>.*?)```)?"
    r"(?P<image>\n\n!\[[^]]*\]\((?P<picture>images/[\w-]+\.png)\))?",
    re.DOTALL,
)
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")
TOKEN = re.compile(rf"{NUMBER.pattern}|\w+|\S")


def run(code, scope):
    """What an example prints, and the value of its last line."""
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    last = ast.fix_missing_locations(ast.Expression(last))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(tree, "<example>", "exec"), scope)
        value = eval(compile(last, "<example>", "eval"), scope)
    return re.sub(r"(?m) +$", "", printed.getvalue()), value


def tokens(text):
    """The words, numbers and marks of an output, without its spacing and its tables' rules."""
    return TOKEN.findall(re.sub(r"-{3,}|[─═]+", " ", text))


def same_token(shown, printed):
    """Another machine may round a last digit the other way, or end a search a little elsewhere."""
    is_count_or_year = shown.isdigit()
    if is_count_or_year or not (NUMBER.fullmatch(shown) and NUMBER.fullmatch(printed)):
        return shown == printed
    first, second = (Decimal(number.replace(",", "")) for number in (shown, printed))
    last_place = Decimal(10) ** min(first.as_tuple().exponent, second.as_tuple().exponent)
    return abs(first - second) <= max(last_place, abs(first) / 10_000)


def same_output(shown, printed):
    """Whether `shown`, in which a line of `...` stands for any lines, is what was `printed`."""
    found = tokens(printed)
    starts = {0}
    for piece in map(tokens, re.split(r"(?m)^ *\.\.\.$", shown)):
        ends = {
            start + len(piece)
            for start in starts
            if start + len(piece) <= len(found) and all(map(same_token, piece, found[start:]))
        }
        if not ends:
            return False
        starts = range(min(ends), len(found) + 1)
    return len(found) in ends


def refresh(page):
    """Draw a page's pictures again, and write in full each output that has changed."""
    scope = {}

    def refreshed(example):
        printed, value = run(example["code"], scope)
        if example["picture"]:
            value.savefig(page.parent / example["picture"], dpi=90, metadata={"Software": None})
        if example["output"] is None or same_output(example["output"], printed):
            return example[0]
        print(f"{page.name}: an output has changed, so reread the text around it.\n{printed}")
        return f"```python\n{example['code']}```\n\n```text\n{printed}```{example['image'] or ''}"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page.write_text(EXAMPLE.sub(refreshed, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
