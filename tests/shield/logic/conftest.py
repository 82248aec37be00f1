import re
from importlib.resources import files

import pytest

from handrail.shield.logic import load_models, parse_models


@pytest.fixture(scope="session")
def entry():
    """Makes a model of a problem, declaring each one-letter name in it."""

    def make(problem, definitions=""):
        names = set(re.findall(r"\b[A-Za-z]\b", problem)) - set(
            re.findall(r"(?:Real|Bool|HP) (\w+)[ (;]", definitions)
        )
        variables = "".join(f"Real {name};" for name in sorted(names))
        (model,) = parse_models(
            f"Definitions {definitions} End. ProgramVariables {variables} End. Problem {problem} End."
        )
        return model

    return make


@pytest.fixture(scope="session")
def shipped():
    return lambda name: load_models(files("handrail.shield") / "models" / f"{name}.kyx")[0]


@pytest.fixture(scope="module", autouse=True)
def empty_cache(tmp_path_factory):
    """So that z3 checks each monitor anew."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDRAIL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
