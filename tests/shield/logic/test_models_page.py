import re
from pathlib import Path


def test_the_examples_on_the_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "models.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (tmp_path / "tank.kyx").write_text(blocks[0][1], encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(code for language, code in blocks if language == "python"), scope := {})
    assert scope["tank"].name == "tank"
