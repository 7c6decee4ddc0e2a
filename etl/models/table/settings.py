"""The keys of every model that completes a table of categories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from emfit.crosstab.options import Margin

from ...counting.groups import GROUP_CODES
from ...errors import listed
from ...outputs.declaration import Basis, Column, Role
from ...sources.linked import LinkedSource
from ...sources.roles import Roles
from ...sources.specs import SourceSpec, sources_of
from ...validation import Flag, OneOrMore
from ...values.codes import Code, Codebook
from ...values.columns import positions
from ..base import position
from ..counted import CountAnalysis
from .effect_settings import EffectSettings, PopulationSettings, TiltSettings


class TableAnalysis(CountAnalysis):
    variables: OneOrMore[str] = Field([], description="The categorical columns to cross.")
    count: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="A column that says how many records each row stands for."
    )
    imputation: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column that numbers stacked imputed linkages."
    )
    id: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="The key of each record. The run stops if a join repeats it."
    )
    measures: OneOrMore[str] = Field(
        [], description="Numeric columns to average for each observed pattern, in `NAME_counts`."
    )
    margins: OneOrMore[str] = Field(
        [], description='Marginal or conditional shares to add, such as `"injury | belt, sex"`.'
    )
    outcome: Annotated[str | None, Flag("COLUMN")] = Field(
        None,
        description="A numeric column that joins the model, and is summed up by category.",
    )
    effects: OneOrMore[EffectSettings] = Field(
        [], description="Crude and adjusted effects of an exposure, in `NAME_effects`."
    )
    numeric: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="Further columns that join the model as numbers, gaps and all."
    )
    auxiliary: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="Further columns that help to fill the gaps, and are not reported."
    )
    population: PopulationSettings | None = Field(
        None, description="The people behind the records, for the rates in `NAME_rates`."
    )

    @property
    def tilting(self) -> TiltSettings | None:
        """The tilt, in a model that takes one."""
        return None

    @property
    def outcome_columns(self) -> list[str]:
        return [] if self.outcome is None else [self.outcome]

    @property
    def observed_variables(self) -> list[str]:
        """The categorical columns that are read from the source."""
        return self.variables

    @property
    def table_variables(self) -> list[str]:
        """The variables of the completed table."""
        return self.variables

    @property
    def number_columns(self) -> list[str]:
        return _distinct([*self.outcome_columns, *self.numeric])

    @property
    def is_chained(self) -> bool:
        """Whether the chain of logits fills the gaps, and not a model of the table's cells."""
        is_wide = bool(self.effects) and len(self.table_variables) > 3 and not self.has_terms
        has_further = bool(self.number_columns or self._named_categories)
        return is_wide or has_further or self._needs_its_conditions

    @property
    def _needs_its_conditions(self) -> bool:
        """Whether a question rests on several columns, and some are outside the table.

        One of them can show that it was not asked, but only all can show that it was. So without
        them in the model, its gaps would not be at random.
        """
        conditions = [self.codes_of(name).asked_if or {} for name in self.categories]
        is_nested = any(self.codes_of(x).asked_if for each in conditions for x in each)
        outside = _distinct(self.categories, [*self.observed_variables, *self.by])
        return bool(outside) and (is_nested or any(len(each) > 1 for each in conditions))

    @property
    def has_terms(self) -> bool:
        return False

    @property
    def _named_categories(self) -> list[str]:
        adjusters = (name for effect in self.effects for name in effect.columns)
        others = [*self.table_variables, *self.observed_variables, *self.number_columns]
        return _distinct(
            [*self.auxiliary, *adjusters, *(self.population.adjust if self.population else ())],
            others,
        )

    @property
    def further_categories(self) -> list[str]:
        """Those of the model that are not in its table. A chain needs the conditions too."""
        return self.categories[len(self.observed_variables) :] if self.is_chained else []

    @property
    def categories(self) -> list[str]:
        """Every categorical column that is read, with the conditions of `asked_if` last."""
        names = [*self.observed_variables, *self._named_categories]
        waiting = [*names, *self.number_columns]
        for name in waiting:
            conditions = _distinct(self.codes_of(name).asked_if or (), waiting)
            names += conditions
            waiting += conditions
        return names

    @property
    def further_columns(self) -> list[str]:
        """The model's columns that the results' keys do not show, the outcome first."""
        return [*self.number_columns, *self.outside_by(self.further_categories)]

    @property
    def model_columns(self) -> list[str]:
        """In the order in which the fit numbers them."""
        numbers = self.number_columns[len(self.outcome_columns) :]
        return [*self.table_variables, *self.further_categories, *numbers, *self.outcome_columns]

    @property
    def questions(self) -> list[str]:
        """The columns with an `asked_if`, each after any of them that it depends on."""
        names = [*self.categories, *self.number_columns]
        graph = {
            name: [names[position(other, names, "asked_if")] for other in conditions]
            for name in names
            if (conditions := self.codes_of(name).asked_if)
        }
        return [name for name in TopologicalSorter(graph).static_order() if name in graph]

    @property
    def labelled_columns(self) -> list[str]:
        return [*self.model_columns, *self.group_columns, *self.measures]

    @property
    def linkage_columns(self) -> list[str]:
        return [] if self.imputation is None else [self.imputation]

    @property
    def record_columns(self) -> list[str]:
        """The id, where the results need each record and not only counts of them."""
        return []

    @property
    def rate_adjusters(self) -> list[str]:
        """As `model_columns` spells them."""
        names, given = self.model_columns, self.population.adjust if self.population else ()
        return [names[position(name, names, "population.adjust")] for name in given]

    @property
    def counted_margins(self) -> dict[str, list[int]]:
        """The whole table, each variable alone, and each of `margins` with what it is given."""
        names = self.table_variables
        kept = {
            ", ".join(names): list(range(len(names))),
            **{v: [at] for at, v in enumerate(names)},
        }
        for text in self.margins:
            margin = self.margin(text)
            kept[text] = [*margin.variables, *margin.given]
        return kept

    def sources(self) -> list[SourceSpec]:
        """The population is read apart, so it may be a file beside a table."""
        return sources_of(self.model_copy(update={"population": None}))

    def only_if_linked(self, source: LinkedSource) -> dict[str, str]:
        return source.conditions([*self.categories, *self.number_columns])

    def roles(self) -> Roles:
        books = [self.codebook(name) for name in self.categories]
        roles = super().roles().coded(books, [*self.id, self.imputation, self.psu, self.strata])
        numbers = self.number_books()
        roles = replace(
            roles,
            gaps={book.name: book.codes.unknown for book in numbers},
            codes={**roles.codes, **{b.name: [*b.codes.recode] for b in numbers if b.codes.recode}},
        )
        return replace(roles, is_counted=self.count is not None)

    def cell_keys(self, description: str = "The level of {name}.") -> list[Column]:
        return Role.KEY.columns(self.table_variables, description)

    def share_basis(self, row: Mapping[str, Any]) -> Basis:
        return Basis.of_cell(row, self.table_variables, is_share=True)

    @property
    def cells_are_tied(self) -> bool:
        """Whether a reader of the methods could work out some cells from the margins."""
        asked = [self.codes_of(name).asked_if for name in self.variables]
        conditions = [name for each in asked for name in each or ()]
        return len(_distinct(conditions, self.variables)) < len(conditions)

    def variable(self, name: str, setting: str) -> int:
        try:
            return position(name, self.table_variables, setting)
        except ValueError as error:
            raise ValueError(f"{error} To use another column, add it to `variables`.") from None

    def adjusters(self, effect: EffectSettings) -> list[int]:
        """Their positions among `model_columns`."""
        return [position(name, self.model_columns, "effects.adjust") for name in effect.adjust]

    def modifier(self, effect: EffectSettings) -> int | None:
        if effect.within is None:
            return None
        return position(effect.within, self.model_columns, "effects.within")

    @property
    def effect_columns(self) -> list[str]:
        """The adjusters and the modifiers, as `model_columns` spells them."""
        names, given = self.model_columns, (x for each in self.effects for x in each.columns)
        return _distinct(names[position(name, names, "effects")] for name in given)

    def located(
        self, levels: Mapping[str, Sequence[str]], name: str, level: Code, setting: str
    ) -> tuple[int, int]:
        """The position of a variable, and of its `level` among each variable's `levels`."""
        at = self.variable(name, setting)
        return at, self.codebook(name).level_index(list(levels.values())[at], level, setting)

    def number_book(self, name: str) -> Codebook:
        """The analysis's own `unknown` is for categories: 99 may well be an amount."""
        return replace(self.codebook(name), unknown=[])

    def number_books(self) -> list[Codebook]:
        """Of the columns that are summed. One that is a category too keeps its codes for that."""
        names = _distinct([*self.number_columns, *self.measures], [*self.categories, *self.by])
        return list(map(self.number_book, names))

    def category_books(self) -> list[Codebook]:
        return [*map(self.codebook, self.categories), *self.group_books()]

    def margin(self, text: str) -> Margin:
        """Read "injury | belt, sex"."""
        shown, bar, given = text.partition("|")
        sides = [
            [self.variable(name, "margins") for name in side.split(",")]
            for side in ([shown, given] if bar else [shown])
        ]
        named = [variable for side in sides for variable in side]
        if len(set(named)) < len(named):
            raise ValueError(f"margins: {text!r} names a variable twice. Name each once.")
        return Margin(*sides)

    @model_validator(mode="after")
    def _a_links_numbers_stay_numbers(self) -> Self:
        """As adjusters too, unless they are cut into `ranges`. The checks below see the result."""
        if not (isinstance(self.source, LinkedSource) and self.source.link):
            return self
        numbers = [
            name
            for name in self.further_categories
            if positions(self.source.link.numbers, name) and not self.codes_of(name).ranges
        ]
        return self.model_copy(update={"numeric": [*self.numeric, *numbers]}) if numbers else self

    @model_validator(mode="after")
    def _table_keys_agree(self) -> Self:
        read = [*self.categories, *self.number_columns, *self.measures, *self.by]
        for name, codes in self.codes.items():
            # Any column that the results name may have a label.
            others = self.labelled_columns if codes.is_label_alone else []
            position(name, list(dict.fromkeys([*read, *others])), "codes")
        for book in self.number_books():
            book.codes.refuse_others(book.name, "a number", "unknown", "real", "recode", "asked_if")
        for book in self.group_books():
            book.codes.refuse_others(book.name, "a `by` column", *GROUP_CODES, "exclude")
        for name in self.real if isinstance(self.real, dict) else ():
            position(name, read, "real")
        for text in self.margins:
            self.margin(text)
        if len(set(self.margins)) < len(self.margins):
            raise ValueError("margins: a margin is listed twice. List each once.")
        return self

    @model_validator(mode="after")
    def _columns_have_one_use(self) -> Self:
        keys = [*self.table_variables, *self.observed_variables, *self.by]
        for name in self.outcome_columns:
            if positions(keys, name):
                raise ValueError(
                    f"outcome: {name!r} is used as a category, but `outcome` is for a number such "
                    f'as charges. For a category, write outcome = {{ {name} = "Y" }} in `effects`.'
                )
        for name in self.numeric:
            if positions(keys, name):
                raise ValueError(
                    f"numeric: {name!r} is also a category of the table, or a group. Keep it in "
                    "one place. An adjuster need not be in `variables`."
                )
        for name in self._named_categories:
            if positions([*self.by, *self.linkage_columns], name):
                raise ValueError(
                    f"{name!r} tells groups or linkages apart, so it cannot also be in "
                    "`auxiliary`, `adjust` or `within`. Keep it in one place."
                )
        return self

    @model_validator(mode="after")
    def _rates_adjust_for_categories(self) -> Self:
        if self.population is None:
            return self
        adjust, categories = self.population.adjust, [*self.variables, *self.further_categories]
        if self.population.standard and not adjust:
            raise ValueError("population: `standard` needs `adjust`. Name the columns it weighs.")
        if len(_distinct(adjust)) < len(adjust):
            raise ValueError("population.adjust: a column is listed twice. List each once.")
        for name in _distinct(adjust, categories):
            raise ValueError(
                f"population.adjust: {name!r} is a number, a report or the truth here, but people "
                f"are counted by category. For a number, use codes.{name}.ranges in place of "
                "`numeric`."
            )
        return self

    @model_validator(mode="after")
    def _conditions_can_hold(self) -> Self:
        try:
            books = list(map(self.codebook, self.questions))
        except CycleError as error:
            circle = listed(dict.fromkeys(error.args[1]))
            raise ValueError(f"asked_if: the conditions of {circle} run in a circle.") from None
        unusable = [*self.number_columns, *_distinct(self.observed_variables, self.variables)]
        for book in books:
            setting = book.setting("asked_if")
            if book.name in unusable and book.name not in self.number_columns:
                raise ValueError(
                    f"{setting}: a report that was never made is simply a gap. Remove the key."
                )
            for name, levels in (book.codes.asked_if or {}).items():
                if not levels:
                    raise ValueError(f"{setting} lists no level of {name!r}. Name one or more.")
                if positions(unusable, name):
                    raise ValueError(
                        f"{setting}: {name!r} is a number or a report, and a condition must be a "
                        "category. Make one from it in a source query."
                    )
        for name in _distinct(self.measures, [*self.categories, *self.number_columns]):
            if self.codes_of(name).asked_if:
                raise ValueError(
                    f"codes.{name}.asked_if: a measure is averaged as it stands, and is never "
                    "filled in. Move it to `numeric`, or remove the key."
                )
        return self

    @model_validator(mode="after")
    def _effects_name_variables(self) -> Self:
        for effect in self.effects:
            outcome = effect.outcome
            if isinstance(outcome, str) and not positions(self.outcome_columns, outcome):
                remedy = f'For a number, add outcome = "{outcome}" to the analysis itself.'
                if positions(self.table_variables, outcome):
                    remedy = f'Name the event, as in outcome = {{ {outcome} = "Y" }}.'
                raise ValueError(f"effects: {outcome!r} is not the numeric outcome. {remedy}")
            if any(positions(effect.adjust, name) for name in self.outcome_columns):
                raise ValueError(
                    f"effects: {self.outcome!r} is the analysis's `outcome`, so it cannot be an "
                    "adjuster. To adjust for it, list it in `numeric` instead."
                )
            places = [self.variable(effect.exposure, "effects"), *self.adjusters(effect)]
            if effect.event:
                places.append(self.variable(effect.event[0], "effects"))
            if effect.within and positions(self.number_columns, effect.within):
                raise ValueError(
                    f"effects.within: {effect.within!r} is a number, and a modifier must be a "
                    "category. Cut it with `ranges`, or cut a copy of it in a source query."
                )
            modifier = self.modifier(effect)
            if modifier is not None and modifier not in self.adjusters(effect):
                places.append(modifier)
            if len(set(places)) < len(places):
                raise ValueError(
                    "effects: the exposure, the outcome, the adjusters and `within` must be "
                    "different variables. Name each once."
                )
        return self


def _distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Each of `names` once, whatever its case, but for those that are `taken`."""
    found: dict[str, str | None] = {name.strip().casefold(): None for name in taken}
    for name in names:
        found.setdefault(name.strip().casefold(), name.strip())
    return [name for name in found.values() if name is not None]
