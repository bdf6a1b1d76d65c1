//! The pools of JAX, TensorFlow and RMM, from stand-ins. `scripts/test-allocators` tries the real libraries.

use crate::lab::{Lab, SHARED_RUNTIME};
use crate::pools::{Seen, changes, notice, trace};

const PLUGIN: &str = "./xla_cuda_plugin.so";
const TENSORFLOW: &str = "./libtensorflow_framework.so.2";

/// Builds the stand-in for XLA's allocator under each name, and `./app` that loads them.
fn bfc(libraries: &[&str], flags: &[&str]) -> Lab {
    let lab = Lab::with_app("pools/bfc-user.c", SHARED_RUNTIME);
    for &library in libraries {
        let kind = if library == TENSORFLOW { "-DTENSORFLOW" } else { "-fvisibility=hidden" };
        lab.build("pools/bfc.cpp", library, &[&["-shared", kind, "-lstdc++"], flags, SHARED_RUNTIME]);
    }
    lab
}

/// Each finding but the notes, as its rule, its message, its notes without addresses and its help.
fn findings(lab: &Lab, arguments: &[&str]) -> String {
    let (report, mut text) = (lab.trace(arguments).report, String::new());
    for finding in report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "note") {
        let [rule, message, help] = ["rule", "message", "help"].map(|key| finding[key].as_str().unwrap());
        text += &format!("{rule}: {message}\n");
        let notes = finding["notes"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        text.extend(notes.filter(|it| !it.contains("0x")).map(|it| format!("  {it}\n")));
        text += &format!("  help: {help}\n");
    }
    text
}

#[test]
fn the_blocks_of_jax_and_tensorflow_are_seen_also_in_one_process() {
    let lab = bfc(&[PLUGIN, TENSORFLOW], &[]);
    let of = |pool: &str, [device, pinned]: [char; 2]| {
        [
            format!("{pool} block allocated: address={device}, size=4004, pool_size=4096"),
            format!("{pool} block allocated: address={pinned}, size=1, pool_size=256"),
            format!("{pool} block freed: address={pinned}"),
            format!("{pool} request refused: size=5000000, device=0"),
            format!("{pool} request refused: size=6000000"),
            format!("{pool} block freed: address={device}"),
        ]
    };
    let program = ["./app", "blocks", PLUGIN, TENSORFLOW];
    let changes = [of("XLA", ['A', 'B']), of("TensorFlow", ['C', 'D'])].concat();
    assert_eq!(trace(&lab, &[], &program), Seen { changes, notices: Vec::new() });
    assert_eq!(trace(&lab, &["--no-pools"], &program), Seen::default());
}

#[test]
fn another_version_of_jax_or_tensorflow_is_left_alone_and_named_if_its_pool_is_on() {
    let lab = bfc(&[PLUGIN, TENSORFLOW], &["-DOTHER_VERSION"]);
    for (library, name, without_pool) in [
        (PLUGIN, "JAX (XLA)", "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async"),
        (TENSORFLOW, "TensorFlow", "TF_GPU_ALLOCATOR=cuda_malloc_async"),
    ] {
        let why = format!("cutrace does not recognize this version of {name}");
        assert_eq!(trace(&lab, &[], &["./app", "blocks", library]), notice(name, &why));
        lab.trace(&["./app", "nothing", library]).assert_clean();
        lab.trace(&["--no-pools", "./app", "blocks", library]).assert_clean();
        lab.trace(&["env", without_pool, "./app", "blocks", library]).assert_clean();
    }
}

#[test]
fn a_refusal_by_xla_s_allocator_names_the_cause_and_the_framework_s_fix() {
    let lab = bfc(&[PLUGIN, TENSORFLOW], &[]);
    let ways = [
        ("fill", PLUGIN),
        ("fill-pinned", PLUGIN),
        ("fragment", PLUGIN),
        ("ask-too-much", PLUGIN),
        ("fill", TENSORFLOW),
    ];
    let all = ways.map(|(what, library)| findings(&lab, &["./app", what, library]));
    expect_test::expect![[r#"
        out-of-memory: JAX (XLA) could not allocate 200.0 KiB, and this line holds 900.0 KiB in 3 arrays
          the pool had 900.0 KiB in use, and 124.0 KiB reserved but free
          help: drop what is no longer needed, move it to the host with `jax.device_get`, or reuse it with `donate_argnums`; `XLA_PYTHON_CLIENT_MEM_FRACTION` sets the pool's size
        out-of-memory: JAX (XLA) could not allocate 200.0 KiB of pinned memory, and this line holds 900.0 KiB in 3 arrays
          the pool had 900.0 KiB in use, and 124.0 KiB reserved but free
          help: drop what is no longer needed, move it to the host with `jax.device_get`, or reuse it with `donate_argnums`; `XLA_PYTHON_CLIENT_MEM_FRACTION` sets the pool's size
        out-of-memory: JAX (XLA) could not allocate 300.0 KiB because of fragmentation: 1023.0 KiB is free, but in smaller pieces
          the pool had 1.0 KiB in use, and 1023.0 KiB reserved but free
          help: leave `XLA_PYTHON_CLIENT_PREALLOCATE` on and make long-lived arrays first, or set `XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async`
        out-of-memory: JAX (XLA) could not allocate 2.0 MiB, which is more than all that the program holds
          the pool had 1.0 KiB in use, and 1023.0 KiB reserved but free
          help: check the shape that this line asks for, or work on smaller parts
        out-of-memory: TensorFlow could not allocate 200.0 KiB, and this line holds 900.0 KiB in 3 tensors
          the pool had 900.0 KiB in use, and 124.0 KiB reserved but free
          help: drop what is no longer needed, or move it to the host with `.numpy()`; a `tf.GradientTape` keeps every tensor that it has recorded
    "#]].assert_eq(&all.concat());
}

#[test]
fn xla_s_graphs_follow_their_arrays_and_the_user_s_own_do_not() {
    let lab = bfc(&[PLUGIN], &[]);
    for (flag, what) in [("--notes", "replay"), ("--kernels", "replay"), ("--notes", "drop")] {
        assert_eq!(lab.trace(&[flag, "./app", what, PLUGIN]).assert_clean().report["summary"]["notes"], 0, "{what}");
    }
    let all = ["replay-own-graph", "race", "drop-shared"].map(|what| findings(&lab, &["./app", what, PLUGIN]));
    expect_test::expect![[r#"
        use-after-free: argument 0 of kernel `poke` points to an array of 1 byte that the program had already dropped
          the kernel's parameter types are unknown, but it is given this address in the pool
          help: keep every array that a graph uses for as long as the graph is launched, and do not donate it: each JAX operation makes a new array
        stream-race: a kernel uses an array of 8 bytes while a kernel in a graph uses it, and nothing orders the two
          the kernel's parameter types are unknown, but it is given this address in the pool
          help: call `from_dlpack` on the stream that uses the array, and again after each change; or first wait with `block_until_ready()` or the other stream's `synchronize()`
        unordered-free: an array of 1 byte is dropped while a kernel uses it on another stream, and its bytes are used again without waiting
          the kernel's parameter types are unknown, but it is given this address in the pool
          help: keep the array, or its view from DLPack, until the other stream has finished: JAX waits only for its own streams
    "#]].assert_eq(&all.concat());
}

#[test]
fn a_kernel_that_leaves_an_array_of_xla_s_meets_padding_and_not_the_next_array() {
    let said = findings(&bfc(&[PLUGIN], &[]), &["--kernels", "./app", "overrun", PLUGIN]);
    let message = "out-of-bounds: kernel `poke` writes 1 byte at offset 256 of an array of 256 bytes, past its end";
    assert_eq!(said.lines().next(), Some(message));
}

/// Builds the stand-in for a version of RMM, `./app` that is linked to it, and `./late` that loads such a library.
fn rmm(version: u32) -> Lab {
    let (lab, version) = (Lab::with_app("pools/late.c", &[]), format!("-DVERSION={version}"));
    std::fs::rename(lab.path("app"), lab.path("late")).unwrap();
    lab.build("pools/rmm.cpp", "librmm.so", &[&["-shared", &version, "-lstdc++"], SHARED_RUNTIME]);
    let linked = [&version, "-L.", "-Wl,-rpath,$ORIGIN", "-lrmm", "-lstdc++"];
    lab.build("pools/rmm-user.cpp", "user.o", &[&["-c", &version]]);
    for (name, kind) in [("app", "-pie"), ("libcudf.so", "-shared")] {
        lab.build(lab.path("user.o"), name, &[&[kind], &linked, SHARED_RUNTIME]);
    }
    lab
}

#[test]
fn rmm_s_pools_are_seen_with_their_direct_requests_and_a_plain_resource_is_not_counted_twice() {
    let lab = rmm(2610);
    let expected = |direct| {
        changes(&[
            "RMM block allocated: address=A, size=4004, pool_size=4096, stream=0x1",
            "RMM block freed: address=A",
            direct,
            "RMM block freed: address=A",
        ])
    };
    let of_pool = expected("RMM block allocated: address=A, size=1024, pool_size=1024");
    assert_eq!(trace(&lab, &[], &["./app", "pool"]), of_pool);
    assert_eq!(trace(&lab, &[], &["./late", "./libcudf.so", "pool"]), of_pool);
    let of_arena = expected("RMM block allocated: address=A, size=1000, pool_size=1024, stream=0x0");
    assert_eq!(trace(&lab, &[], &["./app", "arena"]), of_arena);
    assert_eq!(trace(&lab, &["--no-pools"], &["./app", "pool"]), Seen::default());
    assert_eq!(trace(&lab, &[], &["./app", "plain"]), Seen::default());
    for (flag, resource) in [("--kernels", "pool"), ("--kernels", "plain"), ("--guard", "plain")] {
        lab.trace(&[flag, "./app", resource]).assert_clean();
    }
    let all = ["use-after-free", "out-of-memory"].map(|mistake| findings(&lab, &["./app", "pool", mistake]));
    expect_test::expect![[r#"
        use-after-free: cudaMemset on a buffer of 4,004 bytes that the program had already dropped
          help: keep the buffer, or the cuDF column or table that owns it, for as long as its pointer or a view of it is in use
        out-of-memory: RMM could not allocate 300.0 KiB, and this line holds 900.0 KiB in 3 buffers
          the pool had 900.0 KiB in use, and 124.0 KiB reserved but free
          help: drop what is no longer needed, or raise `maximum_pool_size`; cuDF moves data to the host with `CUDF_SPILL=on`
    "#]].assert_eq(&all.concat());
}

#[test]
fn a_pool_of_an_older_rmm_shows_only_its_buffers_and_draws_no_false_alarm() {
    let lab = rmm(2604);
    let seen = trace(&lab, &[], &["./app", "pool"]);
    let block = "RMM block allocated: address=A, size=4004, pool_size=4096, stream=0x1, may_be_private=true";
    assert_eq!(seen.changes, [block, "RMM block freed: address=A"]);
    assert!(matches!(&seen.notices[..], [only] if only.starts_with("a memory pool of RMM was checked only in part")));
    assert_eq!(findings(&lab, &["--kernels", "./app", "pool"]), "");
    let said = findings(&lab, &["./app", "pool", "out-of-memory"]);
    assert!(
        said.starts_with("out-of-memory: RMM could not allocate 300.0 KiB, and this line holds 900.0 KiB"),
        "{said}"
    );
    assert_eq!(trace(&lab, &[], &["./app", "plain"]), Seen::default());
}

#[test]
fn another_version_of_rmm_is_left_alone() {
    let why = "cutrace does not recognize this version of RMM";
    assert_eq!(trace(&rmm(9999), &[], &["./app", "pool"]), notice("RMM", why));
}
