"""What every command owes its user. The commands are found by themselves, so a new one is held to it too."""

import logging
import os
import re
import shlex
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from handrail.cli import notices, terminal
from handrail.cli.exits import exit_code_of
from handrail.cli.main import app


def walk(command, path=()):
    yield " ".join(path), command
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, (*path, name))


COMMANDS = dict(walk(typer.main.get_command(app)))
LEAVES = [name for name, command in COMMANDS.items() if not hasattr(command, "commands")]
MODULE = [sys.executable, "-u", "-m", "handrail.cli"]


def example(name):
    return shlex.split(re.search(r"Example: handrail (.*)", COMMANDS[name].help)[1])


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Gives the exit code, the output and the errors of a command line."""

    def run(*words, app=app):
        monkeypatch.setattr(sys, "argv", ["handrail", *words])
        return exit_code_of(app), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # the test runner keeps its own
    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_option_and_has_an_example_that_parses(name, run):
    code, out, _ = run(*name.split(), "--help")
    assert code == 0 and "Example: handrail" in out
    assert [it.name for it in COMMANDS[name].params if not it.help] == []
    assert re.findall(r"<[a-z][^>]*>|{\w+}", out) == []  # Python's types, as in `--seed <int range>`
    assert [it.name for it in COMMANDS[name].params if not (it.metavar or getattr(it, "is_flag", 0))] == []
    words = example(name)
    assert words[: len(name.split())] == name.split()
    leaf = next(it for it in LEAVES if it.split() == words[: len(it.split())])
    COMMANDS[leaf].make_context(leaf, words[len(leaf.split()) :])


@pytest.mark.parametrize("name", LEAVES)
def test_a_mistake_gets_one_line_that_names_it_and_leaves_nothing_behind(name, run):
    Path("file").touch()
    words, depth, params = example(name), len(name.split()), COMMANDS[name].params
    mistakes = {"--nonsense": [*words, "--nonsense"]}
    for option, value in (
        ("--seed", "many"),
        ("--out", "file/below"),
        ("--video", "file/below.gif"),
        ("--scene", "absent.yaml"),
        ("--dynamics", "hovercraft"),
    ):
        if any(option in it.opts for it in params):
            mistakes[option if value == "many" else value] = [*words, option, value]
    if params[0].param_type_name == "argument":
        mistakes["absent"] = [*words[:depth], "absent", *words[depth + 1 :]]
    for cause, mistake in mistakes.items():
        code, _, errors = run(*mistake)
        (line,) = [it for it in errors.splitlines() if not it.endswith(" ...")]
        assert code == 2 and line.startswith("error: ") and cause in line, mistake
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["file"]


def test_the_manual_lists_every_command():
    pages = {it.name: it.read_text(encoding="utf-8") for it in Path(__file__).parents[2].glob("docs/*.md")}
    assert [name for name in LEAVES if f"| `handrail {name.split()[0]}`" not in pages["commands.md"]] == []
    assert [name for name in LEAVES if f"handrail {name}" not in "".join(pages.values())] == []


def test_version(run):
    assert run("--version") == (0, f"handrail {version('handrail')}\n", "")


def test_a_verdict_of_no_is_exit_code_1(run):
    assert run("prove", "contact", "--check")[0] == 0
    Path("false.kyx").write_text("ProgramVariables Real x; End. Problem x > 0 -> x > 1 End.")
    assert run("prove", "false.kyx", "--check")[0] == 1
    assert run("check", "h-certified", "--disturbance", "0.5")[0] == 1


def test_a_fault_of_ours_is_not_taken_for_a_verdict_or_a_mistake(run):
    broken = typer.Typer(pretty_exceptions_enable=False)
    broken.command("look")(lambda: {}["key"])
    code, _, errors = run(app=broken)
    assert code == 70 and "Traceback" in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_quietly_and_leaves_no_half_written_file(number, tmp_path):
    process = subprocess.Popen(
        [*MODULE, "play", "h-certified", "--video", "long.mp4", "--episodes", "1000"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # even in a background job
    )
    assert process.stdout.readline().startswith("episode 1")
    process.send_signal(number)
    errors = process.communicate()[1]
    assert (
        process.returncode == 128 + number and errors.endswith("interrupted\n") and "Traceback" not in errors
    )
    assert list(tmp_path.iterdir()) == []


INTERRUPTED_IN_THE_COMPILER = """
import signal, sys, time, typer
from handrail.cli.exits import exit_code_of

signal.signal(signal.SIGINT, signal.SIG_DFL)
app = typer.Typer()

@app.command()
def work():
    exec(compile("signal.raise_signal(signal.SIGINT); print('left whole')", "llvmlite/module.py", "exec"))
    for _ in range(3000):
        time.sleep(0.01)

sys.exit(exit_code_of(app))
"""


def test_ctrl_c_waits_for_the_compilers_bindings_to_return():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IN_THE_COMPILER], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "left whole\n", "interrupted\n")


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_a_closed_pipe_ends_quietly(option):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = subprocess.run([sys.executable, *MODULE[2:], option], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_output_survives_an_encoding_without_its_symbols():
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*MODULE, "monitor", "contact"], env=env, capture_output=True)
    assert done.returncode == 0 and b"Controller monitor" in done.stdout


def test_compiling_is_announced(monkeypatch, capsys, tmp_path):
    from handrail.envs.runtime import cache
    from handrail.envs.runtime.compiled import entry

    cache._say_compiling.cache_clear()
    log = logging.getLogger("handrail.envs.runtime.cache")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(log, name, [])
    monkeypatch.setenv("HANDRAIL_CACHE", str(tmp_path))
    notices.report_compiling()
    for lines in (1, 0):  # the second comes from the cache
        assert entry(lambda x: x + 1)(1) == entry(lambda x: x * 2)(1) == 2
        assert capsys.readouterr().err.count("compiling") == lines
        cache._say_compiling.cache_clear()


def test_progress_shows_in_a_log_too(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", -1)
    with terminal.progress_bars() as stage:
        stage("train [red]")(0.4)
    assert capsys.readouterr() == ("", "train [red] ...\ntrain [red]: 40%\n")
