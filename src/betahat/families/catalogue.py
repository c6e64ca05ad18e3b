"""The families by name."""

from betahat.core.caller import option
from betahat.core.errors import OptionError, abbreviate
from betahat.core.options import one_of
from betahat.families.binomial import Binomial
from betahat.families.categorical import CATEGORICAL_FAMILIES
from betahat.families.family import Family
from betahat.families.gamma import Gamma
from betahat.families.gaussian import Gaussian
from betahat.families.links import LINKS
from betahat.families.negative_binomial import NegativeBinomial
from betahat.families.poisson import Poisson
from betahat.families.tweedie import Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Binomial, Poisson, NegativeBinomial, Gamma, Tweedie, Gaussian)
}
# What other tools call them.
_FOREIGN_NAMES = {
    **dict.fromkeys(("logistic", "logit", "probit", "bernoulli", "binary"), "binomial"),
    **dict.fromkeys(("nb", "nb2", "negbin", "nbinom", "nbreg"), "negative_binomial"),
    **dict.fromkeys(("multinom", "mlogit", "mnlogit", "softmax", "categorical"), "multinomial"),
    **dict.fromkeys(("polr", "ologit", "ordered", "cumulative"), "ordinal"),
    "normal": "gaussian",
}


def family_named(name: object, link: object = None, **parameters: float | None) -> Family:
    """`parameters` are options such as `theta`, each of which belongs to one family."""
    if isinstance(name, str) and name.lower().removeprefix("quasi") in FAMILIES.keys() - {
        name.lower()
    }:
        raise OptionError(
            f"Use {option('family', name.lower().removeprefix('quasi'))}. Its default errors"
            " already allow for overdispersion."
        )
    if isinstance(name, str) and (meant := _FOREIGN_NAMES.get(name.lower())):
        with_link = f" and {option('link', 'probit')}" if name.lower() == "probit" else ""
        raise OptionError(f"For that model, use {option('family', meant)}{with_link}.")
    family = FAMILIES[one_of("family", name, [*FAMILIES, *CATEGORICAL_FAMILIES])]
    chosen = family.links[0] if link is None else one_of("link", link, list(LINKS))
    if chosen not in family.links:
        raise OptionError(
            f"The {family.name} family has no {chosen} link. Choose from {abbreviate(family.links)}."
        )
    for key, value in parameters.items():
        if value is not None and key != family.parameter_name:
            raise OptionError(f"The {family.name} family takes no {option(key)}. Remove it.")
    return family(LINKS[chosen], family.checked(parameters.get(family.parameter_name)))
