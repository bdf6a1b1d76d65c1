"""`cutrace.region` and `cutrace.findings`."""

import json
from importlib import metadata
from pathlib import Path

import pytest

PROGRAM = """
    import cutrace, dataclasses, json

    @cutrace.region("inner")
    def step():
        gpu.free_twice()

    assert cutrace.findings() == []
    with pytest.raises(ValueError), cutrace.region("left by an exception"):
        raise ValueError
    for _ in range(300):
        with cutrace.region("outer"):
            step()
    found = cutrace.findings()
    assert all(str(finding).startswith("error[double-free]") for finding in found)
    json.dump([dataclasses.asdict(finding) for finding in found], open("found.json", "w"))
"""


@pytest.mark.parametrize("way", ["run", "preloaded"])
def test_findings_have_caught_up_and_name_their_region(project, way):
    project.write(PROGRAM, "program.py")
    library = project.run(project.cutrace, "lib-path").output.strip()
    launcher = [project.cutrace, "run", "--"] if way == "run" else ["env", f"LD_PRELOAD={library}"]
    run = project.run(*launcher, project.python, "program.py")
    assert run.code == 0 and "error[double-free]" in run.output
    [finding] = json.loads((project.folder / "found.json").read_text())
    assert (finding["rule"], finding["count"], finding["region"]) == ("double-free", 300, "outer > inner")
    assert finding["location"] == {"function": "step", "file": str(project.folder / "program.py"), "line": 7}


def test_untraced_they_do_nothing(project):
    project.write(PROGRAM, "program.py")
    run = project.run(project.python, "program.py")
    assert (run.code, run.output, (project.folder / "found.json").read_text()) == (0, "", "[]")


def test_the_wheel_has_its_library_its_types_and_no_dependency(project):
    package = metadata.distribution("cutrace")
    assert package.requires == ["nvidia-cuda-sanitizer-api; extra == 'kernels'"]
    assert Path(package.locate_file("cutrace/py.typed")).exists()
    library = project.run(project.cutrace, "lib-path").output.strip()
    assert Path(library) == Path(project.cutrace).resolve().parents[1] / "lib/libcutrace.so"
