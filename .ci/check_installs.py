"""Install fedfire as a user does, at both ends of what it allows, and run it there.

    python3 .ci/check_installs.py [--clip VIDEO_OF_A_FIRE] [--python NEWEST_PYTHON]

Run it with the oldest Python that fedfire supports. The newest comes from conda-forge through
micromamba, unless --python names one. docs/installing.md lists the checks.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
CLAIMED_MINORS = [
    int(minor) for minor in re.findall(r"Python :: 3\.(\d+)", "\n".join(PROJECT["classifiers"]))
]
EXTRAS = ("alerts", "console")
# For each platform, the newest Python 3 that ONNX Runtime has a wheel for.
PLATFORMS = {
    "x86_64-manylinux_2_28": max(CLAIMED_MINORS),
    "aarch64-manylinux_2_28": max(CLAIMED_MINORS),
    "aarch64-apple-darwin": max(CLAIMED_MINORS),
    "x86_64-apple-darwin": 13,
    "x86_64-pc-windows-msvc": max(CLAIMED_MINORS),
}
CONDA_FORGE = ("--yes", "--quiet", "--override-channels", "--channel", "conda-forge")
_UNSET = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_RESOLUTION")
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in _UNSET} | {
    "MACOSX_DEPLOYMENT_TARGET": "14.0",
    "UV_NO_CONFIG": "1",
    "UV_PYTHON_DOWNLOADS": "never",
}


class Failed(Exception):
    pass


def run(*command, cwd=None, **environment):
    words = list(map(str, command))
    done = subprocess.run(
        words, capture_output=True, text=True, cwd=cwd, env=_ENVIRONMENT | environment
    )
    if done.returncode:
        raise Failed(f"{' '.join(words)}\n{done.stdout}{done.stderr}")
    return done.stdout


def floors():
    """Exact pins, since a resolver that is asked for the lowest may settle for a higher one."""
    extras = PROJECT["optional-dependencies"]
    pins = []
    for requirement in PROJECT["dependencies"] + [r for name in EXTRAS for r in extras[name]]:
        if floor := re.match(r"([\w.-]+)>=([\d.]+)", requirement):
            pins.append(f"{floor[1]}=={floor[2]}")
        elif ";" not in requirement:
            raise Failed(f"pyproject.toml gives {requirement} no floor.")
    return pins


class Checks:
    def __init__(self, work, clip):
        self.work, self.clip, self.uv = work, clip, work / "uv" / "bin" / "uv"
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", work / "uv", "uv")
        run(self.uv, "build", "--wheel", "--out-dir", work, ROOT)
        (self.wheel,) = work.glob("*.whl")
        self.wanted = work / "wanted.txt"
        self.wanted.write_text(f"fedfire[{','.join(EXTRAS)}] @ {self.wheel.as_uri()}")

    def resolve(self, minor, *how):
        bare = ("--no-header", "--no-annotate", "--python-version", f"3.{minor}")
        return set(run(self.uv, "pip", "compile", self.wanted, *bare, *how).splitlines())

    def wheels_on_every_platform(self):
        """pip takes the newest release even if it has no wheel, and then needs a compiler."""
        for platform, newest in PLATFORMS.items():
            for minor in (min(CLAIMED_MINORS), newest):
                usual = self.resolve(minor, "--python-platform", platform)
                built = self.resolve(minor, "--python-platform", platform, "--only-binary", ":all:")
                if lacking := usual - built:
                    raise Failed(f"No wheel on {platform}, Python 3.{minor}: {sorted(lacking)}")
        print(f"Every dependency has a wheel on {', '.join(PLATFORMS)}.")

    def newest_python(self):
        """A new Python waits months for wheels. None that we claim may be passed over."""
        if not shutil.which("micromamba"):
            raise Failed("micromamba is not installed. Name the newest Python with --python.")
        create = ("micromamba", "create", *CONDA_FORGE, "--prefix", self.work / "python")
        plan = json.loads(run(*create, "--dry-run", "--json", "python"))["actions"]["LINK"]
        minor = next(int(p["version"].split(".")[1]) for p in plan if p["name"] == "python")
        while minor > max(CLAIMED_MINORS):
            try:
                self.resolve(minor, "--only-binary", ":all:")
                break
            except Failed as error:
                if "No solution found" not in str(error):
                    raise
                why = " ".join(str(error).partition("No solution found")[2].split()[3:])
                print(f"Python 3.{minor} is passed over, {why[:160]}")
                minor -= 1
        run(*create, f"python=3.{max(minor, *CLAIMED_MINORS)}")
        return self.work / "python" / "bin" / "python"

    def install_and_use(self, name, python, pins=()):
        folder = self.work / name
        run(self.uv, "venv", "--python", python, folder / "venv")
        (folder / "pins.txt").write_text("\n".join(pins))
        inside = folder / "venv" / "bin" / "python"
        install = (self.uv, "pip", "install", "--python", inside, "--only-binary", ":all:")
        # With empty caches, the backbone is downloaded and its graph built by this very install.
        caches = {"FEDFIRE_CACHE": str(folder / "cache"), "HF_HUB_CACHE": str(folder / "hub")}
        for part, what in (("plain", [self.wheel]), ("extras", ["--requirements", self.wanted])):
            run(*install, *(["--constraints", folder / "pins.txt"] if pins else []), *what)
            script = ROOT / ".ci" / "use_install.py"
            said = run(inside, "-P", script, part, *filter(None, [self.clip]), cwd=folder, **caches)
            print(*(f"{name}: {line}" for line in said.splitlines()), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clip", type=Path, help="It must alarm (a drawn one).")
    parser.add_argument("--python", help="The newest Python (conda-forge's).")
    given = parser.parse_args()
    if sys.version_info.minor != min(CLAIMED_MINORS):
        parser.error(f"Run this with Python 3.{min(CLAIMED_MINORS)}, to try the floors there.")
    with tempfile.TemporaryDirectory() as work:
        try:
            checks = Checks(Path(work), given.clip and given.clip.resolve())
            checks.wheels_on_every_platform()
            checks.install_and_use("newest", given.python or checks.newest_python())
            checks.install_and_use("lowest", sys.executable, floors())
        except Failed as error:
            sys.exit(f"The install check failed: {error}")


if __name__ == "__main__":
    main()
