"""Imports run one way: envs <- shield <- agents <- cli. That holds inside functions too."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ("envs", "shield", "agents", "cli")


def layers_used(source, package):
    """By import statements, and by strings such as an entry point or an argument of `import_module`."""
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names += [it.name for it in node.names]
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{it.name}" for it in node.names]
            case ast.Constant(str(text)) if re.fullmatch(r"[\w.:]+", text):
                names.append(text)
    return {it[1] for name in names if (it := re.match(r"handrail\.(\w+)", name))}


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_no_layer_imports_a_later_one(layer):
    later, paths = set(LAYERS[LAYERS.index(layer) + 1 :]), sorted((ROOT / layer).rglob("*.py"))
    assert paths
    for path in paths:
        package = ".".join(["handrail", *path.relative_to(ROOT).parent.parts])
        assert not layers_used(path.read_text(encoding="utf-8"), package) & later, path


@pytest.mark.parametrize(
    "source",
    [
        "import handrail.agents.policy as policy",
        "from handrail import agents",
        "def late():\n    from handrail.agents.policy import Policy",
        "from ..agents import policy",
        "import_module('handrail.agents')",
    ],
)
def test_each_way_to_import_is_seen(source):
    assert layers_used(source, "handrail.shield") == {"agents"}
