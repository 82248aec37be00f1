"""The manual, held to the code. Every page is found by itself, and these conventions apply to it:

- Its `python` blocks run in order, in one namespace, in a folder that holds only a copy of examples/. Those
  of the README each run alone.
- A block whose first line is a comment with a file's name, as in `# lab.yaml`, is written to that file.
- `print(x)  # -> text` must print that text. In a `console` block, a command that is shown with output is run
  and must give it. In both, `...` stands for anything.
- Every other `handrail` command must parse, and the links, files and functions that it names must exist.
"""

import ast
import contextlib
import pkgutil
import re
import shlex
import shutil
import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import gymnasium as gym
import pytest
import typer
import yaml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import handrail.envs  # noqa: F401
from handrail.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = ("envs", "shield", "agents", "cli", "tests", "benchmarks", "examples", "docs")
SOURCES = [it for folder in FOLDERS for it in (ROOT / folder).rglob("*.py")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    return [it for it in tokens(page) if it.type == "fence" and (not languages or it.info in languages)]


def inline(page, *kinds):
    return [it for token in tokens(page) for it in token.children or () if it.type in kinds]


def fits(stated, real):
    pattern = ".*".join(re.escape(part) for part in " ".join(stated.split()).split("..."))
    return re.fullmatch(pattern, " ".join(real.split()))


def run_python(block, page, scope):
    source, printed = "\n" * (block.map[0] + 1) + block.content, {}  # tracebacks get the page's line numbers

    def record(*values, sep=" ", **_):
        printed[sys._getframe(1).f_lineno] = sep.join(map(str, values))

    scope["print"] = record
    exec(compile(source, str(page), "exec"), scope)
    for number, line in enumerate(source.splitlines(), 1):
        if stated := line.partition("  # -> ")[2]:
            real = printed.get(number, "nothing")
            assert fits(stated, real), f"{page.name}:{number} prints {real}"


def run_console(block):
    for command, stated in re.findall(r"^\$ handrail (.*)\n((?:[^$\n].*\n)+)", block.content, re.MULTILINE):
        real = CliRunner().invoke(app, shlex.split(command, comments=True), catch_exceptions=False).output
        assert fits(stated, real), f"handrail {command} prints {real}"


def run_page(page, folder, alone=False):
    """Returns the names that the page defines. With `alone`, no block sees those of another."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    scope = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        for block in blocks(page):
            if block.info == "python":
                own = {"__name__": "__main__"} if alone else scope
                run_python(block, page, own)
                scope |= own
            elif block.info == "console":
                run_console(block)
            elif named := re.match(r"(?:#|/\*) ([\w-]+\.\w+)(?: \*/)?\n", block.content):
                Path(named[1]).write_text(block.content, encoding="utf-8")
    return scope


def subcommand(words):
    command = typer.main.get_command(app)
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def faulty_commands(page):
    for block in blocks(page, "sh", "bash", "shell", "console"):
        for line in re.findall(r"^(?:\$ )?(?:\S*/)?handrail (.*)", block.content.replace("\\\n", " "), re.M):
            command, words = subcommand(shlex.split(line, comments=True))
            if hasattr(command, "commands") and not words[0].startswith("-"):
                yield f"handrail {line}: no such command"
            try:
                command.make_context("handrail", words)
            except typer.Exit:  # after --help
                pass
            except Exception as error:
                yield f"handrail {line}: {error}"
    for span in inline(page, "code_inline"):  # these may leave arguments out, or name them as FILE
        if span.content.startswith("handrail "):
            command, words = subcommand(span.content.split()[1:])
            known = {"--help", *(name for it in command.params for name in it.opts + it.secondary_opts)}
            stray = hasattr(command, "commands") and words and words[0][0].islower()
            if stray or not known.issuperset(re.findall(r"--\w[\w-]*", span.content)):
                yield span.content


def anchors(page):
    titles = [b for a, b in zip(tokens(page), tokens(page)[1:], strict=False) if a.type == "heading_open"]
    texts = ["".join(it.content for it in title.children) for title in titles]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def targets(page):
    links = [urlsplit(it.attrs.get("href") or it.attrs["src"]) for it in inline(page, "link_open", "image")]
    return [
        ((page.parent / unquote(it.path)).resolve() if it.path else page, unquote(it.fragment))
        for it in links
        if not it.scheme
    ]


def broken_links(page):
    for path, anchor in targets(page):
        if not path.exists() or (anchor and anchor not in anchors(path)):
            yield f"{path.name}#{anchor}"


def files_named(name):
    return [it for it in SOURCES if it.as_posix().endswith(f"/{name}")]


def names_in(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    assigned = {it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)}
    return assigned | {it.name for it in nodes if isinstance(it, ast.FunctionDef | ast.ClassDef)}


def missing_names(page):
    spans = [it.content for it in inline(page, "code_inline")]
    for text in spans + [it.content for it in blocks(page)]:
        for path in re.findall(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w/.-]*(?:\.py|\.kyx|\.md|/\B)", text):
            if not (ROOT / path).exists():
                yield path
        for module in re.findall(r"python -m benchmarks\.(\w+)", text):
            if not (ROOT / "benchmarks" / f"{module}.py").exists():
                yield f"benchmarks.{module}"
    for span in spans:
        if re.fullmatch(r"[a-z\d_/]+\.py", span) and not files_named(span):
            yield span
        if dotted := re.match(r"handrail(\.\w+)+", span):
            try:
                pkgutil.resolve_name(dotted[0])
            except (ImportError, AttributeError):
                yield span
    text = " ".join(page.read_text(encoding="utf-8").split())
    for names, file in re.findall(r"((?:`[\w.]+`(?:, | and ))*`[\w.]+`) in `([\w/]+\.py)`", text):
        defined = set().union(*map(names_in, files_named(file)))
        yield from (f"{name} in {file}" for name in re.findall(r"(\w+)[`.]", names) if name not in defined)


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_the_page_says(page, tmp_path):
    run_page(page, tmp_path)


def test_each_of_the_readmes_ways_in_runs_alone_and_the_first_learns(tmp_path):
    model = run_page(PAGES[0], tmp_path, alone=True)["model"]
    assert model.num_timesteps >= 100_000 and sum(model.ep_success_buffer) > 50


@each_page
def test_commands_links_and_names_are_real(page):
    assert [*faulty_commands(page), *broken_links(page), *missing_names(page)] == []


def test_the_classes_on_the_architecture_page_are_those_that_the_tests_of_the_seams_run():
    """They are in `py` blocks, which are not run here: a kind of robot stays known to the whole process."""

    def classes(source):
        return {ast.unparse(it) for it in ast.walk(ast.parse(source)) if isinstance(it, ast.ClassDef)}

    shown = classes("\n".join(it.content for it in blocks(ROOT / "docs" / "architecture.md", "py")))
    assert shown and shown <= classes((ROOT / "tests/envs/test_seams.py").read_text(encoding="utf-8"))


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in targets(PAGES[0])} == set()


def test_the_site_lists_every_page_once():
    nav = str(yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))["nav"])
    listed = [ROOT / it for it in re.findall(r"[\w/-]+\.md", nav)]
    assert sorted(listed) == sorted([*PAGES, ROOT / "CHANGELOG.md"])


def test_every_env_has_a_page_with_a_picture():
    text = (ROOT / "docs/environments.md").read_text(encoding="utf-8")
    pages = dict(re.findall(r"^\| `(handrail/\S+)` \|.*?\]\((\S+\.md)\)", text, re.MULTILINE))
    assert set(pages) == {name for name, spec in gym.registry.items() if spec.namespace == "handrail"}
    assert [name for name, page in pages.items() if not inline(ROOT / "docs" / page, "image")] == []


@pytest.mark.parametrize(
    ("finder", "text"),
    [
        (faulty_commands, "```sh\nhandrail certify h-certified --second 3\n```"),
        (faulty_commands, "```sh\nhandrail certify h-certified \\\n --steps many\n```"),
        (faulty_commands, "```console\n$ handrail experiment nothing\n```"),
        (faulty_commands, "`handrail prove FILE --quick`"),
        (faulty_commands, "`handrail improve`"),
        (broken_links, "![a picture](nothing.png)"),
        (broken_links, "# Here\n[there](#there)"),
        (missing_names, "`python benchmarks/nothing.py`"),
        (missing_names, "`python -m benchmarks.nothing`"),
        (missing_names, "`shield/nothing/`"),
        (missing_names, "`handrail.envs.Nothing`"),
        (missing_names, "`nothing` and `Scene` in\n`envs/scenes/scene.py`"),
    ],
)
def test_a_planted_mistake_is_found(finder, text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    assert list(finder(tmp_path / "page.md"))


@pytest.mark.parametrize(
    "text",
    [
        "1. In a list:\n\n   ```python\n   print(1 + 1)  # -> 3\n   ```",
        "```console\n$ handrail prove --help\nrefuted ...\n```",
    ],
)
def test_a_wrong_output_is_found(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match="prints"):
        run_page(tmp_path / "page.md", tmp_path)
