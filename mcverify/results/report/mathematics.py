"""Mathematics in the labels that users give. It is set only if it can do nothing else; all other text stays text."""

import functools
import re
from collections.abc import Iterator

_GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi
chi psi omega"""
# Those that both Matplotlib and LaTeX know, and that only print.
_OTHER_NAMES = """Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega varepsilon vartheta varphi varrho ell infty
hat widehat bar overline tilde widetilde dot vec sqrt frac mathrm mathbf mathit mathcal mathsf mathtt mathbb boldsymbol
log ln exp sin cos tan max min sup inf lim det arg Pr sum prod int partial nabla prime top perp star ast operatorname
le leq ge geq ne neq ll gg approx sim simeq equiv propto in notin subset subseteq cup cap to rightarrow vee wedge text
times cdot pm mp circ mid vert Vert langle rangle lfloor rfloor lceil rceil left right dots ldots cdots quad"""
GREEK = _GREEK_NAMES.split()
_COMMANDS = {*GREEK, *_OTHER_NAMES.split(), *",;! {}|%"}
AMS_COMMANDS = re.compile(r"\\(mathbb|text|operatorname|boldsymbol)\b")
# A label's mathematics travels between these private characters, so that it can be joined to any other text.
_OPEN, _CLOSE = "\ue000", "\ue001"
_MARKED = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_TOKEN = re.compile(r"\\([A-Za-z]+|.)|(\^\^|[^A-Za-z0-9 +\-*/=<>()\[\]{}|.,:;!'^_])", re.DOTALL)


def marked(label: str) -> str:
    """A label with its $…$ parts marked as mathematics, if they all are safe."""
    parts = re.split(r"(?<!\\)\$", label)
    if len(parts) % 2 == 0 or not all(map(_is_safe, parts[1::2])):
        return label
    return "".join(f"{_OPEN}{part}{_CLOSE}" if j % 2 else part.replace("\\$", "$") for j, part in enumerate(parts))


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The parts of a text, and whether each is mathematics. Marks are checked again, since anyone can type them."""
    for position, part in enumerate(_MARKED.split(text)):
        yield part, position % 2 == 1 and _is_safe(part)


def for_latex(formula: str) -> str:
    """With amsmath, an operator's name in a subscript needs the braces that Matplotlib does without."""
    return "$" + re.sub(r"([_^])\s*(\\(?:min|max|inf|sup|log|ln|exp))(?![A-Za-z])", r"\1{\2}", formula) + "$"


@functools.lru_cache(maxsize=1024)
def _is_safe(formula: str) -> bool:
    if not formula.strip() or len(formula) > 200 or re.search(r"\\text\s*\{[^}]*[_^\\]", formula):
        return False
    if any(forbidden or command not in _COMMANDS for command, forbidden in _TOKEN.findall(formula)):
        return False
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${formula}$")
    except (ValueError, RecursionError):
        return False
    return True
