"""The options of `crosstab` and `latent` that have a syntax of their own."""

from dataclasses import dataclass
from typing import Annotated

from ..values.columns import positions
from .flag_values import by_variable, comparisons, pairs, refuse_idle
from .option_groups import Keys, Texts, option

Compare = Annotated[
    Texts, option("--compare", "HOW", "COLUMN:previous, :overall or :trend, or COLUMN=BASELINE.")
]


@dataclass(frozen=True)
class TableOptions:
    unknown: Annotated[
        Texts, option("--unknown", "[VARIABLE=]CODES", "Values that mean not known, as in 98,99.")
    ] = None
    exclude: Annotated[
        Texts, option("--exclude", "[VARIABLE=]CODES", "Values whose rows are left out.")
    ] = None
    levels: Annotated[Texts, option("--levels", "[VARIABLE=]CODES", "The levels, in order.")] = None
    margins: Annotated[
        Texts, option("--margin", "TEXT", "A margin, such as 'injury | belt, sex'.")
    ] = None
    compare: Compare = None
    event: Annotated[
        Texts, option("--event", "VARIABLE=LEVEL", "An outcome that is a category, as in died=Y.")
    ] = None

    def settings(self, variables: list[str], keys: Keys, effect: Keys) -> Keys:
        """The model's `keys`, with those that these options and the `effect` give."""
        return {
            **self._codes(variables, keys, effect),
            **keys,
            "margins": self.margins,
            "compare": comparisons(self.compare),
            "effects": self._effects(effect, keys.get("outcome")),
        }

    def _codes(self, variables: list[str], keys: Keys, effect: Keys) -> Keys:
        """Levels that name no variable are for the `variables`, and not for other categories."""
        numbers = [*filter(None, [keys.get("outcome")]), *keys.get("numeric", ())]
        further = [*keys.get("variables", ()), *keys.get("auxiliary", ())]
        further += filter(None, [*effect.get("adjust", ()), effect.get("within")])
        taken = [*variables, *numbers]
        categories = [*variables, *(x for x in dict.fromkeys(further) if not positions(taken, x))]
        unknown, own = by_variable("--unknown", self.unknown, [*categories, *numbers])
        books = {name: {"unknown": values} for name, values in own.items()}
        for key, given, unnamed in (
            ("exclude", self.exclude, categories),
            ("levels", self.levels, variables),
        ):
            everywhere, own = by_variable(f"--{key}", given, categories)
            for name in categories:
                shared = everywhere if name in unnamed else []
                if values := shared + own.get(name, []):
                    books.setdefault(name, {})[key] = values
        return {"unknown": unknown, "codes": books}

    def _effects(self, effect: Keys, outcome: str | None) -> list[Keys]:
        """One on each event, and one on the `outcome`."""
        events = [pairs("--event", [text]) for text in self.event or ()]
        outcomes = [*events, *filter(None, [outcome])]
        exposure = effect.get("exposure")
        refuse_idle(
            *((f"--{key}", True, "--exposure", exposure) for key in effect if key != "exposure"),
            ("--event", self.event, "--exposure", exposure),
            ("--exposure", exposure, "--baseline", effect.get("baseline", "") != ""),
            ("--exposure", exposure, "--event or --outcome", outcomes),
        )
        return [{**effect, "outcome": each} for each in outcomes] if exposure else []
