"""Which tests `pytest --cutrace` fails."""

import json


def test_each_guilty_test_fails_with_its_own_finding_and_no_other_does(project, workers):
    project.write("""
        import subprocess, sys, threading

        def helper(is_wrong):
            gpu.free_twice() if is_wrong else gpu.work()

        @pytest.mark.parametrize("is_wrong", [0, 1, 2, False])
        def test_shared(is_wrong):
            helper(is_wrong)

        def test_thread():
            thread = threading.Thread(target=gpu.free_twice)
            thread.start()
            thread.join()

        def test_child():
            subprocess.run([sys.executable, "-c", "import gpu; gpu.free_twice()"], check=True)

        def test_never_retried():
            with pytest.raises(RuntimeError):
                gpu.allocate(1 << 60)

        def test_also_wrong():
            gpu.free_twice()
            assert 1 + 1 == 3

        @pytest.mark.xfail
        def test_expected_to_fail():
            gpu.free_twice()
            assert False

        def test_no_device():
            pass
    """)
    run = project.check(workers)
    guilty = [
        "test_shared[1]",
        "test_shared[2]",
        "test_thread",
        "test_child",
        "test_also_wrong",
        "test_expected_to_fail",
    ]
    innocent = ["test_shared[0]", "test_shared[False]", "test_no_device"]
    assert run.outcomes() == dict.fromkeys([*guilty, "test_never_retried"], "failure") | dict.fromkeys(
        innocent, "passed"
    )
    for name in guilty:
        assert run.text(name).startswith("error[double-free]") and f"in test test_it.py::{name}\n" in run.text(name)
    assert "gpu.free_twice() if is_wrong" in run.text("test_shared[2]")
    assert run.text("test_never_retried").startswith("warning[api-error]")
    assert "assert 1 + 1 == 3" in run.text("test_also_wrong")
    assert run.code == 1 and "7 failed, 3 passed" in run.output and "learned-late" not in run.junit.read_text()
    assert "[double-free]" not in run.output.partition("7 failed")[2]
    assert not list(project.folder.glob("cutrace*"))


def test_fixtures_collection_and_conftest_have_their_own_findings(project, workers):
    project.write("gpu.free_twice()", "conftest.py")
    project.write("""
        gpu.free_twice()

        @pytest.fixture
        def before():
            gpu.free_twice()

        @pytest.fixture
        def after():
            yield
            gpu.free_twice()

        @pytest.fixture
        def sound(after):
            yield gpu.work()
            gpu.work()

        def test_before(before): pass
        def test_after(sound): gpu.work()
        def test_innocent(): gpu.work()
    """)
    run = project.check(workers)
    errors = ["test_before", "test_after", "test_it", "cutrace"]
    assert run.outcomes() == dict.fromkeys(errors, "error") | {"test_innocent": "passed"}
    assert "in the setup of fixture `before`, for test test_it.py::test_before" in run.text("test_before")
    assert "in the teardown of fixture `after`, for test test_it.py::test_after" in run.text("test_after")
    assert "in the collection of test_it.py" in run.text("test_it")
    assert "conftest.py:2" in run.text("cutrace")
    assert run.code == 1


def test_a_finding_that_is_learned_in_a_later_test_fails_the_earlier_one(project):
    project.write("""
        import ctypes
        streams = []

        # The capture keeps the plugin from waiting for the kernel.
        def test_guilty():
            streams.append(gpu.stream())
            gpu.launch("fault", on=gpu.stream())
            gpu.check(gpu.driver.cuStreamBeginCapture_v2(streams[0], 2))

        def test_next():
            gpu.check(gpu.driver.cuStreamEndCapture(streams[0], ctypes.byref(ctypes.c_void_p())))
            gpu.wait()

        def test_no_device(): pass
    """)
    for workers in "-n0", "-n1":
        run = project.check(workers, "-v")
        assert run.outcomes() == {"test_guilty": "failure", "test_next": "skipped", "test_no_device": "passed"}
        assert run.text("test_guilty").startswith("error[kernel-fault]")
        assert run.code == 1 and "1 failed, 1 passed, 1 skipped" in run.output


FAULT = """
    @pytest.fixture(scope="module")
    def shared():
        return gpu.allocate()

    @pytest.fixture
    def waits():
        yield
        gpu.wait()

    def test_earlier(): gpu.launch("_Z4pokePcm", gpu.allocate(), gpu.c_uint64(0))
    {marker}
    def test_fault(): gpu.launch("fault")
    def test_victim(waits): gpu.work()
    def test_first_user(shared): pass
    def test_second_user(shared): pass
    def test_no_device(): pass
"""
VICTIMS = ["test_victim", "test_first_user", "test_second_user"]


def test_one_test_fails_for_a_fault_that_it_never_waited_for_and_its_victims_say_so(project):
    project.write(FAULT.format(marker="") + "    def test_own_failure(): assert False")
    run = project.check()
    others = {
        "test_earlier": "passed",
        "test_fault": "failure",
        "test_no_device": "passed",
        "test_own_failure": "failure",
    }
    assert run.outcomes() == others | dict.fromkeys(VICTIMS, "skipped")
    assert run.text("test_fault").startswith("error[kernel-fault]") and "suspect" not in run.text("test_fault")
    assert all("a victim of the device's fault in test_it.py::test_fault" in run.text(name) for name in VICTIMS)
    assert "3 tests were skipped as victims" in run.output


def test_the_victims_of_an_allowed_fault_fail_the_session(project):
    project.write(FAULT.format(marker='@pytest.mark.cutrace(allow=["kernel-fault"])'))
    run = project.check("-n1")
    assert run.outcomes()["test_fault"] == "passed"
    assert run.code == 1 and "3 tests were skipped as victims" in run.text("cutrace")


def test_a_kernel_that_a_later_test_stops_does_not_hang_the_session(project):
    project.write("import cutrace._plugin.device as device; device._PATIENCE_SECONDS = 0.1", "conftest.py")
    project.write("""
        flags = []
        def test_start(): flags.append(gpu.start_spinning())
        def test_stop(): flags[0][0] = 1; gpu.wait()
    """)
    assert project.check().code == 0


def test_the_marker_exempts_only_its_rules_and_its_test(project):
    project.write("""
        import cutrace

        @pytest.fixture(scope="session")
        def shared():
            gpu.free_twice()

        @pytest.mark.parametrize("case", [
            pytest.param("allowed", marks=pytest.mark.cutrace(allow=["double-free"])),
            "unmarked",
            pytest.param("other", marks=pytest.mark.cutrace(allow=["leak"])),
            pytest.param("unknown", marks=pytest.mark.cutrace(allow=["double_free"])),
            pytest.param("malformed", marks=pytest.mark.cutrace("double-free")),
        ])
        def test(case):
            gpu.free_twice()
            assert f"test_it.py::test[{case}]" in [id for it in cutrace.findings() for id in it.tests]

        @pytest.mark.cutrace(allow=["all"])
        def test_shared(shared): pass
    """)
    run = project.check("--strict-markers")
    assert list(run.outcomes().values()) == ["passed", "failure", "failure", "error", "error", "error"]
    assert "`double_free`, which is no rule" in run.text("test[unknown]")
    assert "takes only a list of rules" in run.text("test[malformed]")
    run = project.check("-k", "allowed")
    assert run.code == 0 and "1 suppressed" in run.output


def test_options_turn_on_checks_and_outputs(project):
    project.write("""
        def test_overrun(): gpu.launch("_Z4pokePcm", gpu.allocate(100), gpu.c_uint64(100))
        def test_inside(): gpu.launch("_Z4pokePcm", gpu.allocate(100), gpu.c_uint64(99))
    """)
    assert project.check().code == 0
    run = project.run(project.python, "-m", "pytest", "--junitxml=junit.xml", "--cutrace-options=--kernels -o 'my run'")
    assert run.outcomes() == {"test_overrun": "failure", "test_inside": "passed"}
    assert run.text("test_overrun").startswith("error[out-of-bounds]")
    assert "in test test_it.py::test_overrun" in project.run(project.cutrace, "report", "my run.cutrace").output


def test_a_worker_that_crashes_fails_its_own_test_with_the_finding(project):
    project.write("""
        def test_crash():
            event = gpu.c_void_p()
            gpu.start()
            gpu.check(gpu.driver.cuEventCreate(gpu.byref(event), 0))
            gpu.check(gpu.driver.cuDevicePrimaryCtxReset_v2(0))
            gpu.driver.cuEventDestroy_v2(event)
            os.abort()

        def test_next(): gpu.work()
    """)
    run = project.check("-n1")
    assert run.outcomes() == {"test_crash": "failure", "test_next": "passed"}
    assert run.text("test_crash").startswith("error[use-after-reset]") and "crashed" in run.text("test_crash")
    assert run.code == 1 and "1 failed, 1 passed" in run.output


def test_names_and_findings_stay_text(project):
    raw_names = "-odisable_test_id_escaping_and_forfeit_all_rights_to_community_support=true"
    project.write(r"""
        import cutrace

        @pytest.mark.parametrize("name", ["]]><a b='&'>", "\x1b[2J\x00é", "x" * 40000])
        def test(name):
            with cutrace.region("<b>\x1b]0;\x07\ud800"):
                gpu.free_twice()  # </failure> & ]]>
    """)
    run = project.check(raw_names)
    assert list(run.outcomes().values()) == ["failure"] * 3
    texts = [problem.text for problem in run.cases().values()]
    assert all("# </failure> & ]]>" in text and 'NVTX range "<b>' in text and "#x1B" not in text for text in texts)
    assert "in test test_it.py::test[]]><a b='&'>]" in texts[0]


def test_under_plain_cutrace_run_one_finding_names_all_its_tests(project, workers):
    project.write("""
        @pytest.mark.parametrize("case", range(3))
        def test_guilty(case): gpu.free_twice()

        @pytest.mark.cutrace(allow="double-free")
        def test_on_purpose(): gpu.free_twice()
    """)
    run = project.run(project.cutrace, "run", "--json", "report.json", "--", project.pytest, workers)
    assert run.code == 0 and "4 passed" in run.output and ", and in 2 other tests" in run.output
    [finding] = json.loads((project.folder / "report.json").read_text())["findings"]
    tests = [{"id": f"test_it.py::test_guilty[{case}]", "phase": "call", "fixture": None} for case in range(3)]
    assert finding["count"] == 3 and sorted(finding["tests"], key=lambda test: test["id"]) == tests


def test_a_session_that_a_test_starts_belongs_to_that_test(project):
    project.write("def test_inner(): gpu.free_twice()", "inner.py")
    project.write("""
        import subprocess, sys
        def test_plain(): subprocess.run([sys.executable, "-m", "pytest", "inner.py"], check=True)
        def test_checked(): assert subprocess.call([sys.executable, "-m", "pytest", "--cutrace", "inner.py"]) == 1
    """)
    run = project.check()
    assert run.outcomes() == {"test_plain": "failure", "test_checked": "passed"}
    assert run.text("test_plain").startswith("error[double-free]")
