"""The examples in the pages and the docstrings run as a reader would paste them, and print what they show."""

import ast
import doctest
import inspect
import re

import pytest
from doc_examples import EXAMPLE, PAGES, ROOT, run, same_output
from matplotlib.figure import Figure

import betahat as bh

SOURCE = ROOT / "src" / "betahat"
WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text("utf-8")]
WITH_DOCTESTS = [file for file in sorted(SOURCE.rglob("*.py")) if ">>> " in file.read_text("utf-8")]


class OutputChecker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return same_output(want.replace("<BLANKLINE>", ""), got)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_a_pages_examples_give_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        printed, value = run(example["code"], scope)
        if example["output"] is not None:
            assert same_output(example["output"], printed), (
                f"{example['code']}\nnow prints\n\n{printed}\nIf that is right, run `make examples`."
            )
        if example["picture"]:
            assert isinstance(value, Figure)
    assert "bh" in scope


@pytest.mark.parametrize(
    "file", WITH_DOCTESTS, ids=lambda file: file.relative_to(SOURCE).as_posix()
)
def test_docstring_examples_give_what_they_show(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(OutputChecker(), verbose=False)
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
            runner.run(
                doctest.DocTestParser().get_doctest(text, {}, node.name, str(file), node.lineno)
            )
    assert runner.tries > 0
    assert runner.failures == 0


def test_every_public_function_has_an_example():
    functions = [name for name in bh.__all__ if inspect.isfunction(getattr(bh, name))]
    assert [name for name in functions if ">>> " not in getattr(bh, name).__doc__] == []


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("x  0.125\n-----\n", "x 0.126\n---\n", True),
        ("x 0.125", "x 0.127", False),
        ("x 0.125", "x -0.125", False),
        ("x 0.125", "y 0.125", False),
        ("4,202 2.2e-14", "4,201 2.3e-14", True),
        ("2.2e-14", "2.2e-13", False),
        ("1.0", "1.04", False),
        ("9.727342", "9.727301", True),
        ("9.727342", "9.729342", False),
        ("in 1955", "in 1956", False),
        ("333 rows", "334 rows", False),
        ("a", "a\nb", False),
        ("a\nb", "a", False),
        ("a\n...\nd\n", "a\nb\nd\nc\nd\n", True),
        ("...\nc\n...\nb\n...\n", "a\nb\nc\nd\n", False),
    ],
)
def test_outputs_may_differ_only_in_spacing_and_a_last_digit(shown, printed, is_same):
    assert same_output(shown, printed) == is_same


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = {page.name for page in PAGES} - {"README.md", "index.md"}
    assert [name for name in pages if f"](docs/{name})" not in readme] == []
