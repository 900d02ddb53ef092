"""A method's outcomes. One that the method does not give is undefined, which is not a failure."""

import math

from mcverify.model.experiment import Outcome

_FLAG, _SIZE = (0.0, 1.0), (0.0, math.inf)
OUTCOMES = {
    "estimate": Outcome("the method's estimate"),
    "error": Outcome("the estimate less the truth"),
    "se": Outcome("its standard error", _SIZE, given="has_se"),
    "covers": Outcome("whether the interval holds the truth", _FLAG, given="has_interval"),
    "rejects": Outcome("whether the test rejects", _FLAG, given="has_test"),
    "width": Outcome("the interval's width", _SIZE, given="has_interval"),
    "truth": Outcome("the true value"),
    "df": Outcome("the degrees of freedom, infinite for the normal law", _SIZE),
    "lower": Outcome("the interval's lower limit", given="has_interval"),
    "upper": Outcome("its upper limit", given="has_interval"),
    "p_value": Outcome("the test's p-value", _FLAG, given="has_p_value"),
    "has_se": Outcome("whether the method gave a standard error", _FLAG),
    "has_interval": Outcome("whether it gave that or limits", _FLAG),
    "has_p_value": Outcome("whether it gave a p-value", _FLAG),
    "has_test": Outcome("whether it gave any of those", _FLAG),
}
UNTALLIED = tuple(OUTCOMES)[list(OUTCOMES).index("truth") :]
MISSING_PARTS = {"has_se": "standard error", "has_interval": "interval", "has_test": "test"}
