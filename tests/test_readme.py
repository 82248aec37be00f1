import subprocess
import sys
import zipfile
from pathlib import Path
from shutil import copytree, ignore_patterns

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    source = copytree(
        ROOT, tmp_path / "source", ignore=ignore_patterns(".*", "__pycache__", "runs", "*.egg-info")
    )
    parts = ("envs", "shield", "agents", "cli")
    expected = {f"handrail/{p.relative_to(source)}" for part in parts for p in (source / part).rglob("*.*")}
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
