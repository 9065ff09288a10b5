"""Sets up .venv from the lock files, then runs the demo or the tests. It needs only Python.

python dev.py demo [--server URL] [--port N]
python dev.py test [pytest options]
python dev.py lint
python dev.py lock        after changing the dependencies in pyproject.toml
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / "python"


def run(*command: object) -> None:
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def become(*command: object) -> None:
    """Hand over the process, so that Ctrl-C and signals reach the command itself."""
    if os.name == "nt":
        return run(*command)
    os.chdir(ROOT)
    return os.execv(str(command[0]), [str(part) for part in command])


def install(lock: str) -> None:
    wanted = hashlib.sha256((ROOT / lock).read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / f"{lock}.installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {lock} into .venv ...", file=sys.stderr, flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
    run(*pip, "--require-hashes", "--requirement", lock)
    run(*pip, "--no-deps", "--editable", ".")
    stamp.write_text(wanted)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("delirium-cds needs Python 3.11 or later")
    command, *options = sys.argv[1:] or [""]
    if command not in ("demo", "test", "lint", "lock"):
        sys.exit(__doc__)
    install("requirements.lock" if command == "demo" else "requirements-dev.lock")
    if command == "demo":
        become(PYTHON, "-m", "cds_service", "demo", *options)
    elif command == "test":
        become(PYTHON, "-m", "pytest", *options)
    elif command == "lint":
        run(BIN / "ruff", "check")
        run(BIN / "ruff", "format", "--check")
        run(BIN / "mypy")
        run(BIN / "lint-imports")
    else:
        lock = BIN / "uv", "pip", "compile", "--quiet", "--universal", "--generate-hashes"
        lock += "--python-version=3.11", "--custom-compile-command=python dev.py lock", *options
        run(*lock, "pyproject.toml", "--output-file=requirements.lock")
        dev = "--group=dev", "--all-extras", "--constraint=requirements.lock"
        run(*lock, "pyproject.toml", *dev, "--output-file=requirements-dev.lock")


if __name__ == "__main__":
    main()
