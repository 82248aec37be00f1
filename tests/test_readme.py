import re
import subprocess
import sys
import zipfile
from pathlib import Path
from shutil import copytree, ignore_patterns

ROOT = Path(__file__).parents[1]


def test_the_readmes_script_trains_behind_the_shield(tmp_path):
    script = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    checks = "assert model.num_timesteps >= 100_000 and sum(model.ep_success_buffer) > 50"
    output = subprocess.check_output([sys.executable, "-c", script + checks], cwd=tmp_path, text=True)
    assert output.split()[-1] == "0.0"


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    source = copytree(
        ROOT, tmp_path / "source", ignore=ignore_patterns(".*", "__pycache__", "runs", "*.egg-info")
    )
    parts = ("envs", "shield", "agents", "cli")
    expected = {f"handrail/{p.relative_to(source)}" for part in parts for p in (source / part).rglob("*.*")}
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
