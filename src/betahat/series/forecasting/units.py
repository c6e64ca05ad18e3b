"""From a transformed outcome, such as log(y + 1) or 100 * log(y), back to y."""

import contextlib
from dataclasses import dataclass

from betahat.core.arrays import FloatArray
from betahat.core.errors import OptionError
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Constant, Node, Operation, Sum
from betahat.model.original_units import BackTransform


def _number(node: Node) -> float | None:
    return node.value if isinstance(node, Constant) and isinstance(node.value, float) else None


def _peeled(node: Node) -> tuple[float, Node, float]:
    """`node` as a positive factor, times an inner node, plus a constant."""
    operator, others = getattr(node, "operator", ""), [c for c in node.children if not _number(c)]
    numbers = [_number(child) or 0.0 for child in node.children]
    if len(others) != 1:
        return 1.0, node, 0.0
    if operator == "(" or (isinstance(node, Call) and node.function == "I"):
        factor, shift = 1.0, 0.0
    elif isinstance(node, Sum) and node.signs[node.children.index(others[0])] != "-":
        signed = (-n if sign == "-" else n for n, sign in zip(numbers, node.signs, strict=True))
        factor, shift = 1.0, sum(signed)
    elif isinstance(node, Operation) and operator == "*" and len(numbers) == 2:
        factor, shift = sum(numbers), 0.0
    else:
        return 1.0, node, 0.0
    own_factor, inner, own_shift = _peeled(others[0])
    return factor * own_factor, inner, factor * own_shift + shift


@dataclass(frozen=True)
class Inverse:
    """`outer` and `inner` are the factor and the constant on either side of the transform."""

    subject: str
    outer: tuple[float, float]
    transform: BackTransform
    inner: tuple[float, float]

    @classmethod
    def of(cls, response: str) -> "Inverse | None":
        outer_factor, call, outer_shift = _peeled(parse(response))
        with contextlib.suppress(OptionError):
            transform = BackTransform.of(call.text)
            factor, subject, shift = _peeled(call.children[0])
            return cls(subject.text, (outer_factor, outer_shift), transform, (factor, shift))
        return None

    def __call__(self, values: FloatArray) -> FloatArray:
        argument = self.transform((values - self.outer[1]) / self.outer[0])
        return (argument - self.inner[1]) / self.inner[0]
