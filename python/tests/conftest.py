"""These tests need the installed wheel, and the simulated driver on LD_LIBRARY_PATH. `scripts/test-packages wheel` runs them."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

SCRIPTS = Path(sys.executable).parent
PROBLEMS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


@dataclass
class Run:
    code: int
    output: str
    junit: Path

    def cases(self):
        """The name of each case in the JUnit file, with its problem or `None`. The file's totals must agree."""
        suite = ElementTree.parse(self.junit).find("testsuite")
        cases = [(it.get("name"), next((part for part in it if part.tag in PROBLEMS), None)) for it in suite]
        counts = Counter(PROBLEMS[problem.tag] for _, problem in cases if problem is not None)
        assert all(int(suite.get(total)) == counts[total] for total in PROBLEMS.values()), suite.attrib
        assert int(suite.get("tests")) == len(cases) == len(dict(cases)), self.output
        return dict(cases)

    def outcomes(self):
        return {name: "passed" if problem is None else problem.tag for name, problem in self.cases().items()}

    def text(self, name):
        return self.cases()[name].text


class Project:
    """A user's folder, outside the checkout. The environment is not on the PATH."""

    cutrace, python, pytest = (str(SCRIPTS / name) for name in ("cutrace", "python", "pytest"))

    def __init__(self, folder):
        self.folder = folder
        # The simulated framework is installed, so that findings lead to the suite's own lines.
        packages = folder / "site-packages"
        packages.mkdir()
        shutil.copy(Path(__file__).with_name("gpu.py"), packages)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.environment = inherited | {"PYTHONPATH": str(packages), "PATH": os.defpath}

    def write(self, text, name="test_it.py"):
        (self.folder / name).write_text("import os, gpu, pytest\n" + dedent(text))

    def start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, start_new_session=True, **pipes
        )

    def finish(self, process):
        output, _ = process.communicate(timeout=100)
        print(output)
        return Run(process.returncode, output, self.folder / "junit.xml")

    def run(self, *command):
        return self.finish(self.start(*command))

    def check(self, *options):
        return self.run(self.pytest, "--cutrace", "--junitxml=junit.xml", *options)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(params=["-n0", "-n2"])
def workers(request):
    return request.param
