"""Rules on the source that the import contracts cannot state."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import fedfire
from fedfire.privacy.schemes.registry import SCHEMES
from fedfire.recipes.registry import RECIPES

SOURCE = Path(fedfire.__file__).parent


@pytest.fixture(scope="module")
def modules():
    return {
        file.relative_to(SOURCE).as_posix(): ast.parse(file.read_text("utf-8"))
        for file in SOURCE.rglob("*.py")
    }


def test_a_class_name_means_one_thing(modules):
    names = Counter(
        node.name
        for tree in modules.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, times in names.items() if times > 1] == []


def test_every_file_says_its_job_in_one_line(modules):
    first_lines = {name: (ast.get_docstring(t) or "").split("\n")[0] for name, t in modules.items()}
    assert [name for name, line in first_lines.items() if not line.endswith(".")] == []


def test_nothing_branches_on_the_name_of_a_recipe_or_a_scheme(modules):
    """The study names them, since comparing them is its job."""
    branches = [
        f"{name}:{node.lineno}"
        for name, tree in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue) and not name.startswith("study/")
        if any(getattr(part, "value", None) in (*RECIPES, *SCHEMES) for part in ast.walk(node))
    ]
    assert branches == []
