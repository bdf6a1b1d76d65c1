"""How a session starts and ends."""

import os
import signal

import pytest


def test_a_session_without_a_gpu_call_fails(project, workers):
    project.write("def test_nothing(): pass")
    run = project.check(workers)
    assert run.code == 1 and run.outcomes() == {"test_nothing": "passed", "cutrace": "error"}
    assert "no CUDA call was seen" in run.text("cutrace")


def test_a_session_that_runs_no_test_keeps_its_own_exit_code(project):
    project.write("def test_nothing(): pass")
    assert project.check("--collect-only").code == 0
    assert project.check("-k", "absent").code == pytest.ExitCode.NO_TESTS_COLLECTED


def test_a_leak_is_learned_at_the_exit_and_fails_the_session(project):
    project.write("def test_leak(): gpu.allocate(4096)")
    run = project.check("--cutrace-options=--leak-check")
    after_summary = run.output.partition("1 passed")[2]
    assert run.code == 1 and "warning[leak]" in after_summary and "in test test_it.py::test_leak" in after_summary


def test_a_worker_exits_in_time_for_each_of_its_leaks_to_fail_a_test(project):
    project.write("""
        @pytest.mark.parametrize("case", [pytest.param(0, marks=pytest.mark.cutrace(allow=["leak"])), 1, 2, 3])
        def test(case):
            address = gpu.allocate(4096)
            if case == 2:
                gpu.free(address)
    """)
    run = project.check("--cutrace-options=--leak-check", "-n1")
    assert run.outcomes() == {"test[0]": "passed", "test[1]": "failure", "test[2]": "passed", "test[3]": "failure"}
    assert run.text("test[3]").startswith("warning[leak]")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--kernals", "unexpected argument '--kernals'"),
        ("true", "`true`, which is no option"),
        ("-- true", "cannot have `--`"),
        ("--allow 'leak", "No closing quotation"),
    ],
)
def test_a_bad_option_fails_the_session_before_any_test(project, options, reason):
    project.write("open('ran', 'w')")
    run = project.check(f"--cutrace-options={options}")
    assert run.code != 0 and reason in run.output and not (project.folder / "ran").exists()


def test_a_lost_collector_stops_and_fails_the_session(project):
    project.write("""
        import time
        def test_kills():
            gpu.work()
            collector = os.getppid()
            os.kill(collector, 9)
            while os.getppid() == collector:
                time.sleep(0.01)

        def test_never_runs(): pass
    """)
    run = project.check()
    assert run.code != 0 and run.outcomes() == {"test_kills": "passed", "cutrace": "error"}
    assert "collector is gone" in run.text("cutrace")


def test_ctrl_c_ends_the_session_with_the_findings_so_far(project, workers):
    os.mkfifo(project.folder / "started")
    project.write("""
        import time
        def test_interrupted():
            gpu.free_twice()
            open("started", "w").close()
            time.sleep(100)
    """)
    # These tests may be a shell's background job, which ignores Ctrl-C.
    process = project.start("env", "--default-signal=INT", project.pytest, "--cutrace", workers)
    (project.folder / "started").read_text()
    os.killpg(process.pid, signal.SIGINT)
    run = project.finish(process)
    assert run.code == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in run.output
    assert "in test test_it.py::test_interrupted" in run.output


def test_pytest_main_does_not_start_its_program_again(project):
    project.write("def test_guilty(): gpu.free_twice()")
    project.write("print('started'); print('code', int(pytest.main(['--cutrace', '-q'])))", "main.py")
    run = project.run(project.python, "main.py")
    assert run.output.count("started") == 1 and "error[double-free]" in run.output and run.output.endswith("code 1\n")


def test_the_flag_joins_a_run_that_has_begun(project):
    project.write("def test_guilty(): gpu.free_twice()")
    command = [project.cutrace, "run", "--", project.pytest, "--cutrace"]
    run = project.run(*command)
    assert run.code == 1 and "1 failed" in run.output and run.output.count("cutrace: 1 error") == 1
    assert "give that command the --cutrace-options" in project.run(*command, "--cutrace-options=--notes").output


def test_under_plain_preloading_tests_are_named_and_start_no_collector(project):
    project.write("def test_no_device(): pass\ndef test_guilty(): gpu.free_twice()")
    command = ["env", f"LD_PRELOAD={project.run(project.cutrace, 'lib-path').output.strip()}", project.pytest, "-s"]
    assert "cutrace:" not in project.run(*command, "-k", "no_device").output
    assert "in test test_it.py::test_guilty" in project.run(*command).output


def test_without_the_flag_nothing_is_loaded_or_changed(project):
    project.write("""
        import sys

        @pytest.mark.cutrace(allow=["no-such-rule"])
        def test_it(pytestconfig):
            gpu.free_twice()
            loaded = {name for name in sys.modules if name.startswith("cutrace")}
            assert loaded == {"cutrace", "cutrace._traced", "cutrace._types", "cutrace.pytest_plugin"}
            assert not [name for name in os.environ if name.startswith("CUTRACE_SESSION")]
    """)
    run = project.run(project.pytest, "--strict-markers", "-Werror")
    assert run.code == 0 and "cutrace:" not in run.output
