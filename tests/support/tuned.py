"""The two tests that every model's tuned constants must pass."""

import pytest


def tuning_tests(tuning, cases):
    """Each case is a constant's name, a value that turns it off, and a check that then fails."""

    @pytest.mark.parametrize(("name", "without", "holds"), cases, ids=[case[0] for case in cases])
    def a_case_needs_the_constant(name, without, holds, monkeypatch):
        assert holds()
        monkeypatch.setattr(tuning, name, without)
        assert not holds()

    def every_constant_has_a_case():
        assert {case[0] for case in cases} == {name for name in vars(tuning) if name.isupper()}

    return a_case_needs_the_constant, every_constant_has_a_case
