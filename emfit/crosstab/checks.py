"""What the sizes and settings decide or refuse, before anything is allocated."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, prod
from numbers import Integral

from ..checks import check_confidence, check_limit, is_between
from ..counts import Solver
from ..counts.sums import Counts
from ..effects.specification import SATURATED, Extras
from ..errors import InputError
from .coarsenings import MAX_PATTERN_SPACE
from .loglinear import effects
from .options import CrosstabOptions
from .table import Variable, possible_cells

MAX_LEVELS = 1_000
MAX_CELLS = 200_000
MAX_ESTIMATES = 20_000_000
# Standard errors cost the cube of the cells: by default, and on request.
CELLS_WITH_ERRORS = 1_024
MAX_CELLS_WITH_ERRORS = 8_192
MAX_PARAMETERS = 1_000


def check_size(
    variables: Mapping[str, int],
    groups: int = 1,
    options: CrosstabOptions = CrosstabOptions(),  # noqa: B008
) -> None:
    """Refuse a table that is too large. `variables` gives each one's number of levels."""
    for name, levels in variables.items():
        remedy = "If it is an id or a measurement, leave it out or group its values."
        check_limit(levels, MAX_LEVELS, f"{name} has {{}} levels", remedy)
    shape, smaller = list(variables.values()), "Use fewer variables, or merge levels."
    cells = prod(shape)
    check_limit(cells, MAX_CELLS, "The table has {} cells", smaller)
    check_limit(
        groups * cells, MAX_ESTIMATES, "The groups have {} cells in all", "Use fewer groups."
    )
    if options.add:
        what = "`add` would go to {} combinations"
        check_limit(
            prod(size + 1 for size in shape), MAX_PATTERN_SPACE, what, "Use `prior` instead."
        )
    if options.covariance:
        what = "`covariance` would hold {} numbers"
        check_limit(groups * cells**2, MAX_ESTIMATES, what, "Switch it off, or ask for `margins`.")
    if options.terms is not None:
        fewer = "Use fewer or shorter `terms`."
        _check_variables([v for term in options.terms for v in term], len(shape), "terms")
        for term in options.terms:
            size = prod(shape[v] for v in set(term))
            check_limit(size, MAX_PARAMETERS, "A term has {} parameters", fewer)
        count = sum(prod(shape[v] - 1 for v in each) for each in effects(options.terms, len(shape)))
        check_limit(count, MAX_PARAMETERS, "The model has {} parameters", fewer)
        check_limit(count * cells, MAX_ESTIMATES, "Cells times parameters come to {}", smaller)
    elif options.standard_errors:
        what = "`standard_errors` were asked for {} cells"
        check_limit(cells, MAX_CELLS_WITH_ERRORS, what, "Switch them off, or give `terms`.")


def wants_errors(cells: int, options: CrosstabOptions) -> bool:
    if options.standard_errors is not None:
        return options.standard_errors
    return cells <= CELLS_WITH_ERRORS or options.terms is not None or options.covariance


def is_large(shape: Sequence[int]) -> bool:
    return len(shape) > SATURATED or prod(shape) > CELLS_WITH_ERRORS


def needs_chain(shape: Sequence[int], counts: Counts, extras: Extras, has_terms: bool) -> bool:
    """The settings decide. Effects need it where a saturated table would be mostly empty."""
    has_columns = counts.outcome or extras.categories or extras.numbers
    return bool(has_columns or (extras.effects and is_large(shape) and not has_terms))


def check_options(variables: Sequence[Variable], options: CrosstabOptions) -> None:
    """Refuse settings that make no sense, or that do not go together."""
    Solver(options.method, options.tolerance, options.max_iterations)
    if not variables:
        raise InputError("A crosstab needs at least one variable.")
    for variable in variables:
        if len(variable.levels) < 2:
            raise InputError(f"{variable.name} needs at least two levels. Declare them all.")
    check_confidence(options.confidence)
    for key, value in (("add", options.add), ("prior", options.prior)):
        if value != 0 and not is_between(value, 0, inf):
            raise InputError(f"`{key}` must be zero or a positive number, not {value!r}.")
    if options.covariance and options.standard_errors is False:
        raise InputError("`covariance` needs `standard_errors`. Switch both on or both off.")
    _check_reference(variables, options)
    for margin in options.margins:
        named = [*margin.variables, *margin.given]
        _check_variables(named, len(variables), "margins")
        if not margin.variables or len(set(named)) < len(named):
            raise InputError("Each of `margins` needs a variable, and may name none twice.")
    for rule in options.impossible:
        for position, level in rule.items():
            _check_level(variables, position, level, "impossible")
    shape = [len(each.levels) for each in variables]
    if options.impossible and possible_cells(shape, options).sum() < 2:
        raise InputError("`impossible` must leave at least two cells.")
    if tilt := options.tilt:
        _check_level(variables, tilt.variable, tilt.level, "tilt")
        for position, level in tilt.where.items():
            _check_level(variables, position, level, "tilt.where")
        if tilt.variable in tilt.where:
            raise InputError(
                "`tilt.where` cannot name the tilted variable, as it is missing there."
            )
        if not len(tilt.odds) or not all(is_between(odds, 0, inf) for odds in tilt.odds):
            raise InputError("`tilt` needs one or more odds, each a positive number.")


def _check_reference(variables: Sequence[Variable], options: CrosstabOptions) -> None:
    if options.reference is None and options.positive is None:
        return
    if options.reference is None or options.positive is None:
        raise InputError("`reference` and `positive` go together. Give both or neither.")
    if not is_square(variables) or len(variables[0].levels) != 2:
        raise InputError("`reference` needs exactly two variables with the same two levels.")
    _check_level(variables, options.reference, options.positive, "reference and positive")


def is_square(variables: Sequence[Variable]) -> bool:
    """Whether the table sets two variables with the same levels against each other."""
    return len(variables) == 2 and list(variables[0].levels) == list(variables[1].levels)


def _check_variables(positions: Iterable[int], count: int, key: str) -> None:
    for position in positions:
        if not _is_index(position, count):
            raise InputError(f"{key}: there is no variable {position!r}; use 0 to {count - 1}.")


def _check_level(variables: Sequence[Variable], position: int, level: int, key: str) -> None:
    _check_variables([position], len(variables), key)
    name, count = variables[position].name, len(variables[position].levels)
    if not _is_index(level, count):
        raise InputError(f"{key}: {name} has no level {level!r}; use 0 to {count - 1}.")


def _is_index(value: object, count: int) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) < count
