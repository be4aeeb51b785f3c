"""The package as a user gets it."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.test_docs import ROOT, python_blocks


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_readme_runs_outside_the_checkout(origin, tmp_path):
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = (path.as_uri() for path in tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists():
        package = f"git+file://localhost{ROOT.as_posix()}"
    else:
        pytest.skip("this copy has no git history")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env", cwd=tmp_path)
    python = Path(sysconfig.get_path("scripts", "venv", {"base": tmp_path / "env"}), "python")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        f"polars_fe[sklearn] @ {package}",
        cwd=tmp_path,
    )
    script = "\n".join([*python_blocks(ROOT / "README.md"), "print(fe.__file__)"])
    installed = Path(run(python, "-I", "-c", script, cwd=tmp_path).splitlines()[-1])
    assert installed.is_relative_to(tmp_path) and installed.with_name("py.typed").exists()


def test_importing_loads_nothing_beyond_polars(tmp_path):
    script = (
        "import sys, polars_fe; print(sorted({'numpy', 'scipy', 'pyarrow'} & set(sys.modules)))"
    )
    assert run(sys.executable, "-c", script, cwd=ROOT) == "[]\n"


def test_a_users_script_passes_strict_mypy(tmp_path):
    run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--cache-dir",
        tmp_path,
        "examples/typed.py",
        cwd=ROOT,
    )
