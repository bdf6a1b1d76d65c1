//! What a record holds, and that recording changes nothing for the program.

use crate::lab::{DRIVER, Lab, SHARED_RUNTIME, STATIC_RUNTIME, Traced, finish, rules_in};

#[test]
fn arguments_results_and_kernel_parameters_are_recorded() {
    let lab = Lab::with_app("recording/arguments.c", STATIC_RUNTIME);
    let traced = lab.trace(&["./app"]).assert_clean();
    assert_eq!(traced.report["summary"]["launches"], 4);
    let mut calls = lab.dump().split_off(7).join("\n");
    for (name, address) in traced.run.stdout.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        calls = calls.replace(address, name);
    }
    expect_test::expect![[r#"
        cudaMalloc3D(width=100, height=3, depth=2, pointer=VOLUME, pitch=512) returned cudaSuccess
          cuMemAllocPitch(width=100, height=6, element=4, pointer=VOLUME, pitch=512) returned CUDA_SUCCESS
        cudaMemset3D(dst=VOLUME, dstPitch=512, dstHeight=3, value=-2, width=100, height=3, depth=2) returned cudaSuccess
          cuMemsetD8(dst=VOLUME, value=254, size=3072) returned CUDA_SUCCESS
        cudaLaunchKernel(function=KERNEL, grid=2x3x4, block=5x6x7, sharedBytes=8, stream=STREAM) returned cudaSuccess
          cuLaunchKernel(kernel=fill, function=KERNEL, grid=2x3x4, block=5x6x7, sharedBytes=8, stream=STREAM, parameters=[VOLUME, 0xabc]) returned CUDA_SUCCESS
        cuLaunchKernel(kernel=fill, function=KERNEL, grid=1x1x1, block=32x1x1, sharedBytes=0, stream=0x0, parameters=[VOLUME, 0xabd]) returned CUDA_SUCCESS
        cuLaunchKernelEx(kernel=fill, grid=9x1x1, block=64x2x1, sharedBytes=16, stream=STREAM, attributes=[], attributeCount=0, function=KERNEL, parameters=[VOLUME, 0xabe]) returned CUDA_SUCCESS
        cuModuleUnload(module=MODULE) returned CUDA_SUCCESS
        cuModuleLoadData(image=PTX, module=MODULE) returned CUDA_SUCCESS
        cuModuleGetFunction(module=MODULE, name=fault, function=KERNEL) returned CUDA_SUCCESS
        cuLaunchKernel(kernel=fault, function=KERNEL, grid=1x1x1, block=1x1x1, sharedBytes=0, stream=0x0) returned CUDA_SUCCESS
        cuDevicePrimaryCtxRelease(device=0) returned CUDA_ERROR_DEINITIALIZED"#]].assert_eq(&calls);
}

#[test]
fn queries_are_recorded_only_on_request() {
    for runtime in [STATIC_RUNTIME, SHARED_RUNTIME] {
        let lab = Lab::with_app("recording/queries.c", runtime);
        let queries = || ["cudaGetDevice(", "  cuCtxGetDevice(", "cudaGetLastError("].map(|call| lab.count(call));
        lab.trace(&["./app"]).assert_clean();
        assert_eq!(queries(), [0, 0, 0]);
        lab.trace(&["--all-calls", "./app"]).assert_clean();
        assert_eq!(queries(), [3, 3, 3]);
    }
}

#[test]
fn a_query_that_fails_after_many_have_succeeded_is_recorded_once() {
    for runtime in [STATIC_RUNTIME, SHARED_RUNTIME] {
        let lab = Lab::with_app("recording/queries.c", runtime);
        let traced = lab.trace(&["./app", "fork"]);
        assert_eq!((traced.run.stdout.as_str(), rules_in(&traced.report)), ("3\n", vec!["use-after-fork"]));
        assert_eq!(lab.count("cudaGetDevice("), 1);
    }
}

#[test]
fn errno_and_the_last_error_are_as_untraced_and_bad_pointers_fault_nothing() {
    let lab = Lab::with_app("recording/undisturbed.c", STATIC_RUNTIME);
    let untraced = finish(&mut lab.command("./app")).assert_success();
    assert_eq!(lab.trace(&["./app"]).run.assert_success().stdout, untraced.stdout);
}

#[test]
fn a_fault_on_the_device_is_one_finding_however_many_calls_repeat_it() {
    let report = Lab::with_app("recording/sticky.c", STATIC_RUNTIME).trace(&["--leak-check", "./app"]).report;
    assert_eq!((rules_in(&report), &report["findings"][0]["call"]), (vec!["kernel-fault"], &"cudaLaunchKernel".into()));
    assert_eq!(
        report["findings"][0]["notes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|note| *note == "3 later calls failed because of it")
            .count(),
        1
    );
}

#[test]
fn stacks_agree_with_the_system_unwinder() {
    for optimization in ["-O0", "-O2"] {
        assert_stacks_agree(&Lab::new(), optimization, |lab| lab.trace(&["./app"]));
    }
}

pub fn assert_stacks_agree(lab: &Lab, optimization: &str, trace: impl Fn(&Lab) -> Traced) {
    lab.build("recording/stacks.c", "app", &[DRIVER, &[optimization, "-s"]]);
    for (name, frame) in [("small.so", "-DFRAME=16"), ("large.so", "-DFRAME=96")] {
        lab.build("recording/stacks-plugin.c", name, &[&["-shared", "-s", "-O2", frame]]);
    }
    let expected = trace(lab).assert_clean().run.stdout;
    let dump = finish(&mut lab.cutrace(&["dump", "--stacks", "out.cutrace"])).assert_success().stdout;
    let recorded = dump.split("cuStreamSynchronize").skip(1).map(|call| {
        // The innermost frame differs, since the two calls are made one after the other.
        let frames = call.lines().filter_map(|line| line.strip_prefix("        from ")).skip(1);
        frames
            .map(|frame| frame.rsplit(' ').next().unwrap())
            .filter(|place| place.contains('+') && !place.starts_with("libc.") && !place.contains("vdso"))
    });
    let recorded: Vec<String> = recorded.map(|frames| frames.collect::<Vec<_>>().join(" ")).collect();
    assert!(recorded.len() > 100);
    assert_eq!(recorded, expected.lines().map(str::trim).collect::<Vec<_>>());
}

#[test]
fn a_frame_that_realigns_the_stack_does_not_need_the_system_unwinder() {
    let lab = Lab::new();
    lab.build("recording/realigned.c", "app", &[DRIVER, &["-O2", "-rdynamic"]]);
    assert_eq!(lab.trace(&["./app"]).assert_clean().run.stdout, "not needed\nneeded\n");
}

#[test]
fn threads_that_hand_each_other_reused_addresses_lose_nothing_and_draw_no_finding() {
    let traced = Lab::with_app("recording/handover.c", SHARED_RUNTIME)
        .trace(&["--leak-check", "--no-timeline", "./app", "64", "250"])
        .assert_clean();
    // The runtime makes one more at exit.
    assert_eq!(traced.report["summary"]["calls"], 64 * 250 * 5 + 1);
}

#[test]
fn a_full_ring_makes_the_caller_wait() {
    let traced = Lab::with_app("process/busy.c", DRIVER).trace(&["--no-timeline", "./app", "300000"]).assert_clean();
    assert_eq!(traced.report["summary"]["calls"], 300_003);
}

#[test]
fn late_calls_from_destructors_are_recorded_and_a_jump_out_of_a_call_is_survived() {
    let lab = Lab::with_app("recording/odd-exits.c", DRIVER);
    lab.trace(&["--notes", "./app"]);
    let sizes = lab.dump().into_iter().filter_map(|call| Some(call.strip_prefix("cuMemAlloc(size=")?[..1].to_owned()));
    assert_eq!(sizes.collect::<String>(), "1234");
}
