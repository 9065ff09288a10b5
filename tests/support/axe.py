"""axe-core, from npm, run on a page that Playwright has open."""

import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.needs import need

TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]


@cache
def _source():
    npm = shutil.which("npm")
    need(npm, "axe-core is installed with npm")
    with TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).with_name("axe-core"), folder, dirs_exist_ok=True)
        install = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
        done = subprocess.run(install, cwd=folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return Path(folder, "node_modules/axe-core/axe.min.js").read_text(encoding="utf-8")


def violations(page):
    """One line for each element that breaks WCAG 2.2 A or AA, or one of axe's best practices."""
    # Evaluated, because the pages' policy lets no script be added.
    page.evaluate(f"() => {{ {_source()} }}")
    found = page.evaluate("tags => axe.run(document, {runOnly: tags})", TAGS)
    assert found["passes"], "axe-core checked nothing"
    return [
        f"{rule['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for rule in found["violations"]
        for node in rule["nodes"]
    ]
