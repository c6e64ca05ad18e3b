"""What MkDocs adds to these pages: the API reference, and the pages that live outside this folder."""

import importlib
import inspect
import pkgutil
import re
import typing
from pathlib import Path

from mkdocs.structure.files import File

import betahat
import betahat.sklearn
from betahat.core.results import Plottable, Result
from betahat.model.fit import Fit
from betahat.report import plots, views

ROOT = Path(__file__).parents[1]
OUTSIDE = {
    "CHANGELOG.md": "changelog.md",
    "src/betahat/data/examples/README.md": "bundled-data.md",
}


def full_name(kind):
    return f"{kind.__module__}.{kind.__name__}"


def descendants(kind):
    return {found for child in kind.__subclasses__() for found in (child, *descendants(child))}


def result_classes():
    """A result is defined beside a public function, or imported by its view or its plot."""
    for name in betahat.__all__:
        getattr(betahat, name)
    for package in (views, plots):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    public = (kind for kind in descendants(Result) if not kind.__name__.startswith("_"))
    with_bases = {base for kind in public for base in kind.__mro__ if issubclass(base, Result)}
    return sorted(
        with_bases, key=lambda kind: (inspect.isabstract(kind), kind.__name__.lstrip("_").lower())
    )


def is_documented(member):
    return (inspect.isroutine(member) or isinstance(member, property)) and bool(member.__doc__)


def other_members(kind):
    """The members that a class does not describe itself, linked to the base that does."""
    bases = [base for base in kind.__mro__ if issubclass(base, Result)]
    names = {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}
    entries = []
    for name in sorted(name for name in names if not name.startswith("_")):
        home = next((base for base in bases if is_documented(vars(base).get(name))), None)
        if home is not kind:
            entries.append(f"[`{name}`][{full_name(home)}.{name}]" if home else f"`{name}`")
    return f"**It also has** {', '.join(entries)}." if entries else ""


def function_entry(name):
    member = getattr(betahat, name)
    returned = inspect.get_annotations(member).get("return")
    links = [
        f"[`{kind.__name__}`][{full_name(kind)}]"
        for kind in typing.get_args(returned) or [returned]
        if inspect.isclass(kind) and issubclass(kind, Result)
    ]
    returns = f"**Returns** {' or '.join(links)}." if links else ""
    return f"::: betahat.{name}\n    options: {{members: false, merge_init_into_class: true}}\n\n{returns}"


def estimator_entry(name):
    parameters = inspect.signature(getattr(betahat.sklearn, name)).parameters.values()
    listed = ", ".join(f"`{parameter.name}={parameter.default!r}`" for parameter in parameters)
    options = "{inherited_members: true, separate_signature: false}"
    return f"::: betahat.sklearn.{name}\n    options: {options}\n\n**Parameters:** {listed}."


def plot_options(kind):
    """`plot` takes `**options`, which are those of the function that draws this kind of result."""
    if not issubclass(kind, Plottable):
        return ""
    draw = plots._draw.dispatch(kind)
    _, *options = inspect.signature(draw).parameters
    if draw is plots._draw.dispatch(object) or not options:
        return ""
    names = ", ".join(f"`{name}=`" for name in options)
    return f"**`plot`** takes {names}. {inspect.getdoc(draw) or ''}"


def class_entries(kinds):
    return [
        f"::: {full_name(kind)}\n    options: {{separate_signature: false}}\n\n"
        f"{plot_options(kind)}\n\n{other_members(kind)}"
        for kind in kinds
    ]


def api_pages():
    results = result_classes()
    estimators = [name for name in betahat.sklearn.__all__ if name != "EXPECTED_FAILED_CHECKS"]
    names = sorted(betahat.__all__, key=lambda name: (not name.islower(), name))
    return {
        "api-functions.md": [
            "# Functions",
            "What `import betahat as bh` gives. [Which model?](choosing.md) says when to use each.",
            *map(function_entry, names),
        ],
        "api-models.md": [
            "# Fitted models",
            "What the fitting [functions](api-functions.md) return. The bases that they share come last.",
            *class_entries(kind for kind in results if issubclass(kind, Fit)),
        ],
        "api-results.md": [
            "# Other results",
            "What tests, checks, comparisons and the models' own methods return.",
            *class_entries(kind for kind in results if not issubclass(kind, Fit)),
        ],
        "api-sklearn.md": [
            "# Estimators",
            "The classes of `betahat.sklearn`. [Their page](scikit-learn.md) has examples.",
            *map(estimator_entry, estimators),
        ],
    }


def on_files(files, config):
    pages = {name: "\n\n".join(parts) for name, parts in api_pages().items()}
    for path, name in OUTSIDE.items():
        pages[name] = (ROOT / path).read_text("utf-8").replace("](docs/", "](")
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown, **_):
    for path, name in OUTSIDE.items():
        markdown = markdown.replace(f"](../{path}", f"]({name}")
    # In a table, GitHub needs a bar escaped even within code; Python-Markdown would show the backslash.
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
