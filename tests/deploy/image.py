"""The Dockerfile's steps, replayed without a container engine on the base image's Python."""

import json
import os
import re
import shutil
from string import Template

from tests.deploy.tools import DEPLOY, TOOLS, confined, run, tool
from tests.support.needs import ROOT

SETTINGS = "WORKDIR", "USER", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT", "CMD"
WRITTEN = "/opt", "/src", "/var/lib"
# How this machine reaches its package index.
PIP = {name: value for name, value in os.environ.items() if re.match("(?i)pip_|.*_proxy$", name)}


class Stage:
    def __init__(self, root):
        self.root = root
        self.env = {"PATH": f"{TOOLS}/bin:/usr/bin:/bin"}
        self.settings = {"WORKDIR": "/"}
        self.mounts = {f"{name}:rw": self.path(name) for name in WRITTEN}
        for folder in self.mounts.values():
            folder.mkdir(parents=True)

    def path(self, name):
        return self.root / name.lstrip("/")

    def listed(self, instruction):
        """The JSON list in ENTRYPOINT, CMD or HEALTHCHECK."""
        return json.loads("[" + self.settings[instruction].partition("[")[2])

    def container(self, mounts, env=(), user=None):
        return confined(
            {"/opt": self.path("/opt")} | mounts,
            self.env | dict(env),
            self.settings["WORKDIR"],
            user or self.settings["USER"],
        )


def build(folder):
    context, stages = _context(folder / "context"), {}
    text = re.sub(r"(?m)^#.*|\\\n", "", (DEPLOY / "Dockerfile").read_text())
    for instruction, rest in re.findall(r"(?m)^(\w+) (.*)", text):
        match instruction, rest.split():
            case "ARG", [base]:
                version = re.fullmatch(r"BASE=python:([\d.]+)-.*", base)[1]
                assert run(tool("python"), "--version").startswith(f"Python {version}.")
            case "FROM", words:
                stage = stages[words[-1]] = Stage(folder / str(len(stages)))
            case "ENV", [pair]:
                name, value = pair.split("=")
                stage.env[name] = Template(value).substitute(stage.env)
            case "COPY", [origin, source, target]:
                source = stages[origin.removeprefix("--from=")].path(source)
                shutil.copytree(source, stage.path(target), symlinks=True)
            case "COPY", [source, "."]:
                run("cp", "-a", f"{context}/{source}", stage.path(stage.settings["WORKDIR"]))
            case "RUN", _:
                prefix = confined(stage.mounts, PIP | stage.env, stage.settings["WORKDIR"])
                run(*prefix, "sh", "-c", rest)
            case _:
                assert instruction in SETTINGS
                stage.settings[instruction] = rest
    return stage


def _context(folder):
    """What .dockerignore lets through."""
    folder.mkdir()
    names = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    run("cp", "-a", *names, folder, cwd=ROOT)
    return folder
