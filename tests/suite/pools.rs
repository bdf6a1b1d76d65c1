//! The blocks in memory pools, from stand-ins for PyTorch and CuPy and from NVTX's own headers.

use crate::lab::{Lab, SHARED_RUNTIME, STATIC_RUNTIME, Traced, finish, nvtx_headers, python_home, tests_path};
use crate::rules::Case;

/// What a run showed of pools.
#[derive(Debug, Default, PartialEq)]
pub struct Seen {
    /// Lines of `dump`, without their time, thread and place. Addresses are letters, in the order of their first use.
    pub changes: Vec<String>,
    pub notices: Vec<String>,
}

pub fn changes(lines: &[&str]) -> Seen {
    Seen { changes: lines.iter().map(|line| line.to_string()).collect(), notices: Vec::new() }
}

pub fn notice(pool: &str, why: &str) -> Seen {
    Seen {
        changes: Vec::new(),
        notices: vec![format!(
            "the blocks in the memory pool of {pool} went unchecked: {why}; with --no-pools, such a run counts as complete"
        )],
    }
}

fn pool_lines(lab: &Lab) -> Vec<String> {
    let dump = finish(&mut lab.cutrace(&["dump", "out.cutrace"])).assert_success().stdout;
    let lines = dump.lines().filter_map(|line| line.splitn(3, ' ').nth(2));
    lines
        .filter(|line| {
            ["PyTorch ", "CuPy ", "NVTX ", "XLA ", "TensorFlow ", "RMM "].iter().any(|pool| line.starts_with(pool))
        })
        .map(Into::into)
        .collect()
}

/// Runs `program` under `cutrace run` and with plain `LD_PRELOAD`, which must show the same.
#[track_caller]
pub fn trace(lab: &Lab, options: &[&str], program: &[&str]) -> Seen {
    let mut preloaded = lab.command(program[0]);
    preloaded.args(&program[1..]).env("LD_PRELOAD", lab.library());
    preloaded.env("CUTRACE_OPTIONS", format!("-o out --json report.json {}", options.join(" ")));
    let [launched, preloaded] = [lab.run(&[options, program].concat()), preloaded].map(|mut command| {
        let report = lab.traced(finish(command.env("PYTHONPATH", lab.path("."))).assert_success()).report;
        std::fs::remove_file(lab.path("report.json")).unwrap();
        let (mut addresses, mut changes) = (Vec::new(), Vec::new());
        for line in pool_lines(lab) {
            let mut line = line.split(", from ").next().unwrap().to_owned();
            if let Some((_, rest)) = line.split_once("address=") {
                let address = rest.split(',').next().unwrap().to_owned();
                if !addresses.contains(&address) {
                    addresses.push(address.clone());
                }
                let letter = b'A' + addresses.iter().position(|known| *known == address).unwrap() as u8;
                line = line.replace(&address, &char::from(letter).to_string());
            }
            changes.push(line);
        }
        assert_eq!(report["summary"]["complete"], report["notices"] == serde_json::json!([]));
        Seen { changes, notices: serde_json::from_value(report["notices"].clone()).unwrap() }
    });
    assert_eq!(launched, preloaded);
    launched
}

/// Links a program to the stand-in.
pub const PYTORCH: &[&str] = &["-L.", "-Wl,-rpath,$ORIGIN", "-lc10_cuda", "-lc10", "-lstdc++"];

/// Builds the stand-in for PyTorch, `./app` that is linked to it, and `./late` that loads it.
pub fn pytorch(flags: &[&str]) -> Lab {
    let (lab, library) = (Lab::new(), ["-shared", "-fvisibility=hidden"]);
    let linked = ["-L.", "-Wl,-rpath,$ORIGIN", "-lc10", "-lstdc++"];
    lab.build("pools/c10.cpp", "libc10.so", &[&library]);
    lab.build("pools/c10-cuda.cpp", "libc10_cuda.so", &[&library, flags, &linked, SHARED_RUNTIME]);
    lab.build("pools/tensors.cpp", "libtorch_cuda.so", &[&["-shared", "-lc10_cuda"], flags, &linked, SHARED_RUNTIME]);
    lab.build("pools/tensors.cpp", "app", &[&["-lc10_cuda"], flags, &linked, SHARED_RUNTIME]);
    lab.build("pools/late.c", "late", &[]);
    lab
}

#[test]
fn pytorch_s_blocks_are_seen_whether_it_is_linked_or_loaded_late() {
    let lab = pytorch(&[]);
    let expected = changes(&[
        "PyTorch block allocated: address=A, size=4004, pool_size=4096, device=0, stream=0x0",
        "PyTorch block allocated: address=B, size=1, pool_size=512, device=0, stream=0x50",
        "PyTorch block freed: address=A",
        "PyTorch block allocated: address=C, size=513, pool_size=1024, device=0, stream=0x60",
        "PyTorch request refused: size=5000000, device=0, allocated=1536, reserved=1048576",
        "PyTorch block allocated: address=D, size=1024, pool_size=1024, device=0, may_be_private=true",
        "PyTorch block allocated: address=E, size=7, pool_size=512, device=0, stream=0x0, may_be_private=true",
        "PyTorch block allocated: address=F, size=8, pool_size=512, device=0, stream=0x0",
    ]);
    let late = |how| ["./late", "./libtorch_cuda.so", how];
    for program in [&["./app", "native"][..], &late("native")] {
        assert_eq!(trace(&lab, &["--no-pools"], program), Seen::default());
        assert_eq!(trace(&lab, &[], program), expected);
    }
    let stacks = finish(&mut lab.cutrace(&["dump", "--stacks", "out.cutrace"])).assert_success().stdout;
    let (_, first_block) = stacks.split_once("PyTorch block allocated").unwrap();
    assert!(
        first_block.contains("use_native_allocator") && !stacks.contains("libcutrace") && !stacks.contains("cutrace::"),
        "{stacks}"
    );

    assert_eq!(trace(&lab, &[], &late("async")), Seen::default());
    assert_eq!(trace(&lab, &[], &late("custom")), notice("PyTorch", "PyTorch was given a custom allocator"));
    assert_eq!(trace(&lab, &["--no-pools"], &late("custom")), Seen::default());

    let outputs = lab.outputs();
    let on_cpu = finish(lab.command("./app").arg("cpu").env("LD_PRELOAD", lab.library())).assert_success();
    assert_eq!((on_cpu.stderr.as_str(), lab.outputs()), ("", outputs));
}

#[test]
fn another_version_of_pytorch_is_left_alone() {
    let (lab, program) = (pytorch(&["-DOTHER_VERSION"]), ["./app", "native"]);
    assert_eq!(trace(&lab, &[], &program), notice("PyTorch", "cutrace does not recognize this version of PyTorch"));
    assert_eq!(trace(&lab, &["--no-pools"], &program), Seen::default());
}

/// Links a program to the stand-in that has tensors, after [`PYTORCH`].
pub const ATEN: &[&str] = &["-ltorch_cuda", "-ltorch_cpu", "-lc10_cuda", "-lc10", "-lstdc++"];

/// Builds the stand-in for PyTorch with its tensors and its autograd, which `aten.h` declares.
pub fn aten(flags: &[&str]) -> Lab {
    aten_in(Lab::new(), flags)
}

pub fn aten_in(lab: Lab, flags: &[&str]) -> Lab {
    let mut linked = vec!["-L.", "-Wl,-rpath,$ORIGIN"];
    for (source, name, link) in [
        ("c10", "c10", "-lc10"),
        ("c10-cuda", "c10_cuda", "-lc10_cuda"),
        ("aten-cpu", "torch_cpu", "-ltorch_cpu"),
        ("aten-cuda", "torch_cuda", "-ltorch_cuda"),
    ] {
        let flags = [&["-shared", "-fvisibility=hidden"], flags, &linked, &["-lstdc++"], SHARED_RUNTIME];
        lab.build(format!("pools/{source}.cpp"), &format!("lib{name}.so"), &flags);
        linked.push(link);
    }
    lab
}

/// The size of each block of the last run, with its type if the very next change gave it one.
fn typed_blocks(lab: &Lab) -> Vec<String> {
    let (mut blocks, mut address) = (Vec::<String>::new(), None);
    for line in pool_lines(lab) {
        let field = |name| line.split_once(name).map(|(_, rest)| rest.split(',').next().unwrap().to_owned());
        if line.contains("block allocated") {
            blocks.push(field(" size=").unwrap());
        } else if let Some((_, tensor)) = line.split_once("type=") {
            assert_eq!(field("address="), address, "{line}");
            *blocks.last_mut().unwrap() += &format!(" {tensor}");
        }
        address = field("address=").filter(|_| line.contains("block allocated"));
    }
    blocks
}

#[test]
fn pytorch_s_tensors_have_their_types_in_findings_and_stats() {
    let lab = aten(&[]);
    let traced = lab.build("pools/typed-tensors.cpp", "app", &[PYTORCH, ATEN, SHARED_RUNTIME]).trace(&["./app"]);
    assert_tensors_have_types(&lab, &traced);
}

/// `traced` is the lab's run of `typed-tensors.cpp`.
pub fn assert_tensors_have_types(lab: &Lab, traced: &Traced) {
    let expected = [
        "4 float32[]",
        "14 bfloat16[2, 3]",
        "3 uint8",
        "5",
        "131072 float16[64, 1024]",
        "16",
        "24",
        "32",
        "64 int64[2, 4]",
        "96 int64[3, 4]",
    ];
    assert_eq!(typed_blocks(lab), expected);
    let findings = traced.report["findings"].as_array().unwrap();
    let message = "cudaMemset writes 8 bytes past the end of an int64[2, 4] tensor of 64 bytes";
    assert_eq!((findings.len(), &findings[0]["message"], &findings[0]["count"]), (1, &message.into(), &2.into()));

    let text = finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success().stdout;
    assert_eq!(lab.json("stats.json")["pools"][0]["by_line"][0]["largest_tensor"], "float16[64, 1024]");
    assert!(
        text.contains("typed-tensors.cpp:19 (float16[64, 1024])\n") && text.contains(" (up to int64[3, 4])\n"),
        "{text}"
    );
}

#[test]
fn the_tensors_of_another_version_of_pytorch_have_no_types() {
    let (lab, other) = (aten(&["-DOTHER_ATEN"]), &["-DOTHER_ATEN"]);
    lab.build("pools/typed-tensors.cpp", "app", &[other, PYTORCH, ATEN, SHARED_RUNTIME]).trace(&["./app"]);
    assert_eq!(typed_blocks(&lab), ["4", "14", "3", "5", "131072", "16", "24", "32", "64", "96"]);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_call_in_the_backward_pass_has_the_lines_of_its_forward_operator() {
    let (lab, python) = (aten(&[]), python_home("python3.13").join("bin/python3"));
    lab.build("pools/aten-python.cpp", "libtorch_python.so", &[&["-shared"], PYTORCH, ATEN, SHARED_RUNTIME]);
    // As in a wheel, the libraries' frames are not the user's.
    finish(lab.command("strip").args([
        "-g",
        "libtorch_python.so",
        "libtorch_cuda.so",
        "libtorch_cpu.so",
        "libc10_cuda.so",
        "libc10.so",
    ]))
    .assert_success();
    let traced =
        lab.trace(&[python.to_str().unwrap(), "-B", tests_path("programs/pools/backward.py").to_str().unwrap()]);
    let dump = finish(&mut lab.cutrace(&["dump", "--stacks", "out.cutrace"])).assert_success().stdout;
    let lines_of = |call: &str| {
        let frames = call.lines().skip_while(|line| !line.starts_with("        from "));
        let frames = frames.map_while(|line| line.strip_prefix("        from "));
        let shown =
            frames.filter_map(|it| it.split("backward.py:").nth(1).or((it == "the backward pass of").then_some("of")));
        shown.collect::<Vec<_>>().join(" ")
    };
    let calls: Vec<_> = dump.split(" cudaMemset(").skip(1).map(lines_of).collect();
    assert_eq!(calls, ["10", "of 14 22", "of 14 23", "of 24", "19 of 27", "", "", "of 30"], "{dump}");

    let (finding, said) = (&traced.report["findings"][0], &traced.run.stderr);
    assert_eq!(finding["in_backward_pass"], true);
    assert!(finding["stack"].as_array().unwrap().iter().any(|frame| frame["line"] == 30), "{finding}");
    assert!(said.contains("backward.py:30:1\n") && said.contains("(in the backward pass)"), "{said}");
    let stats = finish(&mut lab.cutrace(&["stats", "out.cutrace"])).assert_success().stdout;
    assert!(stats.contains("the backward pass of layer at "), "{stats}");
}

#[test]
#[ignore = "needs Python's headers; scripts/test runs it"]
fn cupy_s_arrays_have_their_types_and_its_workspaces_have_none() {
    for version in ["python3.10", "python3.13"] {
        let (lab, home, script) = (Lab::new(), python_home(version), tests_path("programs/pools/typed-arrays.py"));
        let (include, python) = (format!("-isystem{}/include/{version}", home.display()), home.join("bin/python3"));
        let build = |source, library: &str, flags| {
            std::fs::create_dir_all(lab.path(library).parent().unwrap()).unwrap();
            lab.build(source, library, &[&["-shared", &include], flags, SHARED_RUNTIME]);
        };
        let blocks = |flags| {
            build("pools/cupy-core.c", "cupy/_core/core.so", flags);
            let mut run = lab.run(&[python.to_str().unwrap(), "-B", script.to_str().unwrap()]);
            finish(run.env("PYTHONPATH", lab.path("."))).assert_success();
            typed_blocks(&lab)
        };
        build("pools/cupy-memory.c", "cupy/cuda/memory.so", &[]);
        assert_eq!(blocks(&[]), ["24 float32[2, 3]", "24", "1 bool[]", "2", "12", "16", "20 float16[10]"]);
        assert_eq!(blocks(&["-DOTHER_VERSION"]), ["24", "24", "1", "2", "12", "16", "20"]);
    }
}

#[test]
#[ignore = "needs Python's headers; scripts/test runs it"]
fn cupy_s_blocks_are_seen_on_every_thread_and_another_version_is_left_alone() {
    for version in ["python3.10", "python3.13"] {
        let (lab, home, script) = (Lab::new(), python_home(version), tests_path("programs/pools/arrays.py"));
        let (include, python) = (format!("-isystem{}/include/{version}", home.display()), home.join("bin/python3"));
        let build = |flags| {
            lab.build("pools/cupy-memory.c", "cupy/cuda/memory.so", &[&["-shared", &include], flags, SHARED_RUNTIME])
        };
        let program = [python.to_str().unwrap(), "-B", script.to_str().unwrap()];
        std::fs::create_dir_all(lab.path("cupy/cuda")).unwrap();
        build(&[]);
        let expected = changes(&[
            "CuPy block allocated: address=A, size=4004, pool_size=4096, device=0",
            "CuPy block allocated: address=B, size=1, pool_size=512, device=0",
            "CuPy block freed: address=B",
            "CuPy block allocated: address=C, size=513, pool_size=1024, device=0",
            "CuPy block freed: address=C",
            "CuPy request refused: size=5000000, allocated=4096, reserved=1048576",
            "CuPy block freed: address=A",
        ]);
        assert_eq!(trace(&lab, &[], &program), expected);
        let stacks = finish(&mut lab.cutrace(&["dump", "--stacks", "out.cutrace"])).assert_success().stdout;
        let stacks: Vec<_> = stacks.split(" CuPy ").skip(1).collect();
        assert!(stacks[0].contains("arrays.py:9\n") && stacks[6].contains("arrays.py:24\n"), "{stacks:#?}");
        assert_eq!(trace(&lab, &["--no-pools"], &program), Seen::default());
        let custom = trace(&lab, &[], &[&program[..], &["custom"]].concat());
        assert_eq!(custom.notices, notice("CuPy", "CuPy was given a custom allocator").notices);

        build(&["-DOTHER_VERSION"]);
        assert_eq!(trace(&lab, &[], &program), notice("CuPy", "cutrace does not recognize this version of CuPy"));
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn nvtx_gives_heaps_and_regions_and_bad_descriptions_get_a_notice() {
    let include = nvtx_headers();
    let lab = Lab::with_app("pools/nvtx-regions.c", &[STATIC_RUNTIME, &[&include]].concat());
    let expected = changes(&[
        "NVTX heap registered: heap=1, address=A, size=64",
        "NVTX heap registered: heap=2, address=B, size=1048576",
        "NVTX block allocated: address=B, size=1000, pool_size=1000, heap=2",
        "NVTX block allocated: address=C, size=24, pool_size=24, heap=2",
        "NVTX block resized: address=B, size=1010",
        "NVTX block freed: address=C, heap=2",
        "NVTX block freed: address=B",
        "NVTX block allocated: address=D, size=8, pool_size=8",
        "NVTX heap reset: heap=2",
        "NVTX heap unregistered: heap=2",
    ]);
    assert_eq!(trace(&lab, &[], &["./app"]), expected);
    assert_eq!(trace(&lab, &["--no-pools"], &["./app"]), Seen::default());
    let bad = trace(&lab, &[], &["./app", "bad"]);
    assert_eq!(bad.changes, ["NVTX block allocated: address=A, size=16, pool_size=16"]);
    assert_eq!(
        bad.notices,
        ["some blocks of a memory pool went unchecked: an nvtxMem call had a bad pointer, size or type"]
    );
}

#[test]
fn a_refusal_that_ends_the_program_is_blamed_on_the_line_that_holds_the_memory() {
    let (lab, source) = (pytorch(&[]), tests_path("programs/pools/tensors-fill-the-pool.cpp"));
    let faulty = lab.build(&source, "faulty", &[PYTORCH]).trace(&["./faulty"]);
    Case::read(&source).unwrap().assert_located(&faulty.report);
    let message = "PyTorch could not allocate 4 B, and this line holds 1.0 MiB in 4 tensors";
    assert_eq!(faulty.report["findings"][0]["message"], message);
    let survived = lab.build(&source, "fixed", &[PYTORCH, &["-DFIXED"]]).trace(&["./fixed"]).assert_clean();
    assert_eq!(survived.report["summary"]["notes"], 1);
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn nvtx_regions_that_overlap_draw_a_note() {
    let (lab, source) = (Lab::new(), tests_path("programs/pools/nvtx-regions-overlap.c"));
    let include = nvtx_headers();
    let notes = |variant| {
        let traced = lab.build(&source, "app", &[STATIC_RUNTIME, &[&include, variant]]).trace(&["--notes", "./app"]);
        traced.assert_clean().report["findings"].take()
    };
    Case::read(&source).unwrap().assert_is_at_bug(&notes("-UFIXED")[0]);
    assert_eq!(notes("-DFIXED"), serde_json::json!([]));
}

#[test]
fn stats_puts_blocks_down_to_the_lines_that_asked_the_pool() {
    let lab = pytorch(&[]);
    lab.trace(&["./app", "native"]);
    let text = finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success().stdout;
    let stats = lab.json("stats.json");
    let pool = &stats["pools"][0];
    assert_eq!([&pool["allocated"]["peak_bytes"], &pool["reserved"]["peak_bytes"]], [4608, 1 << 20]);
    let lines = pool["by_line"].as_array().unwrap().iter();
    let lines: Vec<_> = lines.map(|line| line["holder"].as_str().unwrap().rsplit('/').next().unwrap()).collect();
    assert_eq!(lines, ["tensors.cpp:21", "tensors.cpp:25"]);
    assert_eq!(stats["peaks"][0]["by_stack"], serde_json::json!([{ "holder": "the PyTorch pool", "bytes": 1 << 20 }]));
    assert!(text.contains("The PyTorch pool in device 0 memory of process "), "{text}");
}

#[test]
fn guard_says_that_it_does_not_guard_blocks() {
    let lab = pytorch(&[]);
    for (how, has_pools) in [("native", true), ("custom", true), ("async", false)] {
        let traced = lab.trace(&["--guard", "./late", "./libtorch_cuda.so", how]);
        let said = &traced.run.stderr;
        assert_eq!(traced.report["summary"]["guard"]["has_pools"], has_pools, "{how}: {said}");
        assert_eq!(said.contains("guards a memory pool's segments and not the blocks in them"), has_pools, "{said}");
        assert!(!said.contains("none went unguarded"), "{said}");
    }
}
