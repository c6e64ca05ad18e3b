"""R's term algebra: from a formula's tree to its response, offsets and ordered terms."""

import functools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from betahat.core.caller import has_flag, option
from betahat.core.errors import FormulaError, suggest
from betahat.data.index_levels import index_levels_of
from betahat.data.names import is_unnamed
from betahat.formula.catalog import traits_of
from betahat.formula.evaluate import require_known
from betahat.formula.grammar import check_length, parse
from betahat.formula.lag_ranges import spelt_out
from betahat.formula.smooth_terms import require_smooths_as_terms, without_by
from betahat.formula.syntax import (
    Call,
    Constant,
    Name,
    Node,
    Operation,
    Sum,
    by_of,
    name_node,
    quote,
    reads_time,
)
from betahat.formula.time_functions import is_over_time, reach_of

MAX_TERMS = 200_000
_QUOTED = r"`(?:\\.|[^`\\])*`|\"[^\"]*\"|'[^']*'"
_R_CONSTANTS = {"T": "TRUE", "F": "FALSE", "pi": str(math.pi)}
_Term = frozenset[str]  # the texts of the variables that it multiplies


@dataclass(frozen=True)
class Terms:
    """A formula with its operators worked out. A term is a tuple of positions in `variables`."""

    text: str
    response: Node
    offsets: tuple[Node, ...]
    intercept: bool
    variables: tuple[Node, ...]
    terms: tuple[tuple[int, ...], ...]

    @functools.cached_property
    def nodes(self) -> tuple[Node, ...]:
        return (self.response, *self.offsets, *self.variables)

    @functools.cached_property
    def is_over_time(self) -> bool:
        return any(is_over_time(part) for node in self.nodes for part in node.walk())

    @functools.cached_property
    def needs_time(self) -> bool:
        """For lags, or for a term such as trend()."""
        return self.is_over_time or any(any(map(reads_time, node.walk())) for node in self.nodes)

    @functools.cached_property
    def has_groups(self) -> bool:
        """Whether a call works within groups, as rank(x, by = date) does."""
        return any(any(map(by_of, node.walk())) for node in self.nodes)

    @functools.cached_property
    def smooths(self) -> tuple[Node, ...]:
        return tuple(node for node in self.variables if traits_of(node).is_smooth)

    @functools.cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for node in self.nodes for name in node.column_names()))


def _unique(terms: Iterable[_Term]) -> list[_Term]:
    return list(dict.fromkeys(terms))


def _require_few(count: int, most: int = MAX_TERMS) -> None:
    if count > most:
        raise FormulaError(
            f"The formula expands to more than {MAX_TERMS:,} terms. Use fewer terms or"
            " interactions."
        )


class _Expansion:
    def __init__(self, dot: list[str]) -> None:
        self.dot = dot
        self.intercept = True
        self.variables: dict[str, Node] = {}
        self.offsets: list[Node] = []
        self.made = 0

    def _count(self, made: int) -> None:
        """Terms that repeat or cancel take time too, so they also have a limit."""
        self.made += made
        _require_few(made)
        _require_few(self.made, 3 * MAX_TERMS)

    def _interact(self, left: list[_Term], right: list[_Term]) -> list[_Term]:
        self._count(len(left) * len(right))
        return _unique(a | b for a in left for b in right)

    def terms(self, node: Node, added: bool = True) -> list[_Term]:
        match node:
            case Sum():
                return self._sum(node, added)
            case Constant(text="0" | "1"):
                self.intercept = (node.text == "1") == added
                return []
            case Call(function="offset", children=(inner,)) if added:
                self.offsets.append(inner)
                return []
            case Call() if (several := spelt_out(node)) != [node]:
                self._count(len(several))
                return _unique(term for one in several for term in self.terms(one, added))
            case Call() if traits_of(node).is_smooth:
                smooth, by = without_by(node)
                curve = self._variable(smooth)
                return [curve] if by is None else [main := self._variable(by), curve | main]
            case Name() | Call():
                return [self._variable(node)]
            case Operation(operator="."):
                self._count(len(self.dot))
                return [self._variable(name_node(name)) for name in self.dot]
            case Operation(operator="(", children=(Operation(operator="|" | "||") as bar,)):
                raise _random_term(bar)
            case Operation(operator="(" | "+", children=(inner,)):
                return self.terms(inner, added)
            case Operation(operator="-", children=(inner,)):
                self._remove({}, inner, added)
                return []
            case Operation(operator="^", children=(base, exponent)):
                return self._power(node, self._factor(base, node), exponent)
            case Operation(operator=":" | "*" | "/" | "%in%", children=(left, right)):
                return self._cross(
                    node.operator, self._factor(left, node), self._factor(right, node)
                )
            case Operation(operator="<" | "<=" | ">" | ">=" | "==" | "!=" | "!" | "&"):
                return [self._variable(one) for one in spelt_out(node)]
            case Operation(operator="|" | "||"):
                raise _bar(node)
            case Constant(value=str(name)):
                raise FormulaError(f"{node.text} is text, not a column. Write `{name}`.")
        raise _arithmetic(node)

    def _variable(self, node: Node) -> _Term:
        if not node.is_column():
            if isinstance(node, Call):
                require_known(node)
            raise FormulaError(f"{node.text} uses no column of the data. Remove it.")
        self.variables.setdefault(node.text, node)
        return frozenset([node.text])

    def _sum(self, node: Sum, added: bool) -> list[_Term]:
        terms: dict[_Term, None] = {}
        for sign, child in zip(node.signs, node.children, strict=True):
            if sign == "+":
                terms.update(dict.fromkeys(self.terms(child, added)))
                _require_few(len(terms))
            else:
                self._remove(terms, child, added)
        return list(terms)

    def _remove(self, terms: dict[_Term, None], node: Node, added: bool) -> None:
        unwanted, before = self.terms(node, not added), len(terms)
        for term in unwanted:
            terms.pop(term, None)
        if (
            unwanted
            and len(terms) == before
            and not (isinstance(node, Name) and self.dot and node.name not in self.dot)
        ):
            raise FormulaError(
                f"'- {node.text}' removes a term that the formula does not have. To subtract "
                f"one column from another, write I(a - {node.text})."
            )

    def _factor(self, node: Node, whole: Node) -> list[_Term]:
        """The terms of one side of a product, in which 1 and offset() would silently vanish."""
        before = self.intercept, len(self.offsets)
        terms = [] if isinstance(node, Constant) else self.terms(node)
        if not terms or before != (self.intercept, len(self.offsets)):
            raise _arithmetic(whole)
        return terms

    def _cross(self, operator: str, left: list[_Term], right: list[_Term]) -> list[_Term]:
        if operator == "%in%":
            return self._interact(left, [frozenset().union(*right)])
        if operator == "/":
            return _unique(left + self._interact([frozenset().union(*left)], right))
        products = self._interact(left, right)
        if len(left) == 1 and left == right:
            name = ":".join(sorted(left[0]))
            raise FormulaError(
                f"In a formula, {name}{operator}{name} is just {name}. Write I({name}^2)."
            )
        return products if operator == ":" else _unique(left + right + products)

    def _power(self, node: Node, base: list[_Term], exponent: Node) -> list[_Term]:
        if len(base) == 1 or not exponent.text.isdecimal() or exponent.text == "0":
            raise _arithmetic(node)
        terms = base
        for _ in range(min(int(exponent.text), len(base)) - 1):
            terms = self._interact(base, terms)
        return terms


def _random_term(bar: Node) -> FormulaError:
    use = option("model", "mixed") if has_flag("model") else "mixed"
    return FormulaError(
        f"({bar.text}) is a random term, which this model does not take. Use {use} with this"
        f" formula. For a logical or, write I({bar.children[0].text} | {bar.children[1].text})."
    )


def _bar(node: Node) -> FormulaError:
    """Other tools put fixed effects or instruments after a bar."""
    first = node
    while getattr(first.children[0], "operator", "") == "|":
        first = first.children[0]
    names = list(first.children[1].column_names())
    absorb = option("absorb", names[0] if len(names) == 1 else names)
    return FormulaError(
        f"This model does not take '|' in its formula ({node.text}). For fixed effects, leave that"
        f" part out and give ols or glm {absorb}. For instruments, use iv; for random effects,"
        f" use mixed, with each such term in brackets; for a logical or, write I({node.text})."
    )


def _arithmetic(node: Node) -> FormulaError:
    if not node.is_column():
        return FormulaError(
            f"{node.text} is not a term; only 0 and 1, for the intercept, may stand alone. "
            f"If it is a column, write `{node.text}`."
        )
    return FormulaError(
        f"In a formula, operators combine terms and do no arithmetic, so {node.text} would not "
        f"do what it seems to. Write I({node.text})."
    )


def _check_quoting(formula: str, names: tuple[str, ...]) -> None:
    """Catch `Mkt-RF` without its backticks, which would otherwise parse and mean something else."""
    bare = re.sub(_QUOTED, "`", formula)
    for name in names:
        is_awkward = name in bare and re.search(r"[^\W\d]", name) and re.search(r"[^\w.()]", name)
        if is_awkward and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare):
            raise FormulaError(
                f"The column {name!r} has spaces or symbols in its name, so the formula needs "
                f"backticks around it: {quote(name)}."
            )


def _with_r_constants(formula: str, names: tuple[str, ...]) -> str:
    """R's T, F and pi, where they stand inside a call and no column has that name."""
    depth, known = 0, set(names)

    def spelt_out(match: re.Match[str]) -> str:
        nonlocal depth
        depth += (match[0] == "(") - (match[0] == ")")
        return _R_CONSTANTS[match[1]] if match[1] and match[1] not in known and depth else match[0]

    return re.sub(_QUOTED + r"|(?<![\w.])(T|F|pi)(?![\w.(])|[()]", spelt_out, formula)


def check_columns(node: Node, names: Iterable[str]) -> None:
    known = dict.fromkeys([*names, *index_levels_of(names)])
    for name in node.column_names():
        if name not in known:
            raise FormulaError(f"The data has no column {name!r}. {suggest(name, known)}")


def expand(formula: str, names: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Terms:
    """Work out `formula` for a table with these columns. The dot leaves out the `reserved` ones."""
    levels = index_levels_of(names)
    return _expand(formula, (*names, *levels), (*reserved, *levels))


@functools.lru_cache(maxsize=128)
def _expand(formula: str, names: tuple[str, ...], reserved: tuple[str, ...]) -> Terms:
    check_length(formula)
    _check_quoting(formula, names)
    tree = parse(_with_r_constants(formula, names))
    if not (isinstance(tree, Operation) and tree.operator == "~" and len(tree.children) == 2):
        raise FormulaError(
            f"A formula needs an outcome, ~ and predictors, as in 'y ~ x': {formula!r}."
        )
    check_columns(tree, names)
    response, right = tree.children
    if not response.column_names():
        raise FormulaError(f"The outcome {response.text} uses no column of the data. Name one.")
    # A column's present is a fair predictor of its own future.
    outcome = () if reach_of(response) > 0 else response.column_names()
    taken = {*outcome, *reserved, *filter(is_unnamed, names)}
    has_dot = any(node.text == "." for node in right.walk())
    expansion = _Expansion([name for name in names if name not in taken] if has_dot else [])
    terms = sorted(expansion.terms(right), key=len)
    used = frozenset().union(*terms)
    if response.text in used:
        raise FormulaError(
            f"{response.text} is on both sides of the formula. Remove it from the right."
        )
    variables = tuple(node for text, node in expansion.variables.items() if text in used)
    position = {node.text: index for index, node in enumerate(variables)}
    ordered = tuple(tuple(sorted(position[text] for text in term)) for term in terms)
    offsets = tuple({node.text: node for node in expansion.offsets}.values())
    require_smooths_as_terms(variables, (response, *offsets))
    return Terms(tree.text, response, offsets, expansion.intercept, variables, ordered)
