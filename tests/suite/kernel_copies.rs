//! `--kernels` on asynchronous, bulk and tensor-map copies, with the newest Sanitizer API and with release 13.0.

use crate::lab::{Lab, SIMULATOR, STATIC_RUNTIME, finish, tests_path};

/// For each way of the program, how many launches had unchecked copies, and all findings.
fn outcomes(library: &str) -> String {
    let (lab, mut all) = (Lab::with_app("kernels/copies.c", STATIC_RUNTIME), String::new());
    for way in finish(&mut lab.command("./app")).stdout.lines() {
        let mut run = lab.run(&["--kernels", "--notes", "./app", way]);
        run.env("SIM_CUBIN", tests_path("recorded/copiers.cubin"));
        let traced = lab.traced(finish(run.env("CUTRACE_SANITIZER_LIBRARY", SIMULATOR.join(library))));
        assert_eq!(traced.run.code, 0, "{way}: {}", traced.run.stderr);
        all += &format!("{way}: {} unchecked\n", traced.report["summary"]["kernels"]["with_unchecked_copies"]);
        for finding in traced.report["findings"].as_array().unwrap() {
            let [severity, rule, message] = ["severity", "rule", "message"].map(|key| finding[key].as_str().unwrap());
            all += &format!("  {severity}[{rule}]: {message}\n");
        }
    }
    all
}

#[test]
fn each_copy_is_checked_but_for_the_tiles_that_are_stored() {
    expect_test::expect![[r#"
        async_ends_outside: 0 unchecked
          error[out-of-bounds]: kernel `copy_async` reads 16 bytes at offset 16 of 24 bytes of device memory, past its end
        async_is_filled: 0 unchecked
        async_is_filled_too_little: 0 unchecked
          error[out-of-bounds]: kernel `copy_async_filled` reads 12 bytes at offset 16 of 24 bytes of device memory, past its end
        async_leaves_shared: 0 unchecked
          error[out-of-bounds]: kernel `copy_async` writes 16 bytes past the end of its block's shared memory
        two_matrices_fit: 0 unchecked
        four_matrices_do_not: 0 unchecked
          error[out-of-bounds]: kernel `copy_async` reads 16 bytes past the end of its block's shared memory
        bulk_stores_too_much: 0 unchecked
          error[out-of-bounds]: kernel `copy_bulk` writes 256 bytes at offset 768 of 768 bytes of device memory, past its end
        bulk_is_misaligned: 0 unchecked
          error[misaligned-access]: kernel `copy_bulk` writes 16 bytes at offset 8 of 768 bytes of device memory, which is not aligned to 16 bytes
        bulk_loads_unwritten: 0 unchecked
          warning[uninitialized-read]: kernel `copy_bulk` reads 16 bytes at offset 192 of 768 bytes of device memory, where nothing has written
        bulk_store_is_written: 0 unchecked
          warning[uninitialized-read]: kernel `add` reads 4 bytes at offset 112 of 768 bytes of device memory, where nothing has written
        tiles_are_clipped: 0 unchecked
        tile_loads_too_much: 0 unchecked
          error[out-of-bounds]: kernel `copy_tile_to_cluster` reads 64 bytes at offset 768 of 768 bytes of device memory, past its end
        tile_stores_too_much: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 256 bytes at offset 768 of 768 bytes of device memory, past its end
        tile_store_is_written: 1 unchecked
        hidden_tile_store_is_written: 1 unchecked
        tile_is_unwritten: 0 unchecked
          warning[uninitialized-read]: kernel `copy_tile` reads 512 bytes at offset 0 of 768 bytes of device memory, where nothing has written
        tile_is_freed: 0 unchecked
          error[use-after-free]: kernel `copy_tile` reads 64 bytes at offset 0 of 768 bytes of device memory that cudaFree had already freed
        columns_are_counted: 1 unchecked
        tail_of_nans_is_masked: 0 unchecked
          note[uninitialized-read]: kernel `copy_tile` reads 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        tail_of_zeroes_is_innocent: 0 unchecked
          note[uninitialized-read]: kernel `copy_tile` reads 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        tail_of_nans_is_stored: 0 unchecked
          note[uninitialized-read]: kernel `copy_tile` reads 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
          warning[uninitialized-read]: kernel `copy_tile` reads 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        tail_is_summed: 0 unchecked
          note[uninitialized-read]: kernel `copy_and_sum_rows` reads 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
          warning[uninitialized-read]: kernel `copy_and_sum_rows` reads 16 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        tail_gives_its_own_results: 0 unchecked
          note[uninitialized-read]: kernel `copy_and_sum_columns` reads 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        map_in_memory_fits: 1 unchecked
        map_in_memory_is_too_large: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 1,792 bytes at offset 768 of 768 bytes of device memory, past its end
        made_map_is_too_large: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 128 bytes at offset 768 of 768 bytes of device memory, past its end
        map_in_graph_is_too_large: 0 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 64 bytes at offset 768 of 768 bytes of device memory, past its end
    "#]].assert_eq(&outcomes("libsanitizer-public.so"));
}

#[test]
fn with_an_older_library_tensor_maps_stand_in_for_their_tiles() {
    expect_test::expect![[r#"
        async_ends_outside: 0 unchecked
          error[out-of-bounds]: kernel `copy_async` reads 16 bytes at offset 16 of 24 bytes of device memory, past its end
        async_is_filled: 0 unchecked
          note[out-of-bounds]: kernel `copy_async_filled` reads 16 bytes at offset 16 of 24 bytes of device memory, past its end
        async_is_filled_too_little: 0 unchecked
          note[out-of-bounds]: kernel `copy_async_filled` reads 16 bytes at offset 16 of 24 bytes of device memory, past its end
        async_leaves_shared: 0 unchecked
          error[out-of-bounds]: kernel `copy_async` writes 16 bytes past the end of its block's shared memory
        two_matrices_fit: 0 unchecked
        four_matrices_do_not: 0 unchecked
          error[out-of-bounds]: kernel `copy_async` reads 16 bytes past the end of its block's shared memory
        bulk_stores_too_much: 0 unchecked
          error[out-of-bounds]: kernel `copy_bulk` writes 256 bytes at offset 768 of 768 bytes of device memory, past its end
        bulk_is_misaligned: 0 unchecked
          error[misaligned-access]: kernel `copy_bulk` writes 16 bytes at offset 8 of 768 bytes of device memory, which is not aligned to 16 bytes
        bulk_loads_unwritten: 0 unchecked
          warning[uninitialized-read]: kernel `copy_bulk` reads 16 bytes at offset 192 of 768 bytes of device memory, where nothing has written
        bulk_store_is_written: 0 unchecked
          warning[uninitialized-read]: kernel `add` reads 4 bytes at offset 112 of 768 bytes of device memory, where nothing has written
        tiles_are_clipped: 2 unchecked
        tile_loads_too_much: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_to_cluster` is given a tensor map that covers 256 bytes at offset 768 of 768 bytes of device memory, past its end
        tile_stores_too_much: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 256 bytes at offset 768 of 768 bytes of device memory, past its end
        tile_store_is_written: 1 unchecked
        hidden_tile_store_is_written: 1 unchecked
        tile_is_unwritten: 1 unchecked
          warning[uninitialized-read]: kernel `copy_tile` is given a tensor map that covers 768 bytes at offset 0 of 768 bytes of device memory, where nothing has written
        tile_is_freed: 1 unchecked
          error[use-after-free]: kernel `copy_tile` is given a tensor map that covers 768 bytes at offset 0 of 768 bytes of device memory that cudaFree had already freed
        columns_are_counted: 1 unchecked
        tail_of_nans_is_masked: 1 unchecked
        tail_of_zeroes_is_innocent: 1 unchecked
        tail_of_nans_is_stored: 1 unchecked
          warning[uninitialized-read]: kernel `copy_tile` is given a tensor map that covers 4 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        tail_is_summed: 1 unchecked
          warning[uninitialized-read]: kernel `copy_and_sum_rows` reads 16 bytes at offset 320 of 768 bytes of device memory, where nothing has written
        tail_gives_its_own_results: 1 unchecked
        map_in_memory_fits: 1 unchecked
        map_in_memory_is_too_large: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 1,792 bytes at offset 768 of 768 bytes of device memory, past its end
        made_map_is_too_large: 1 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 128 bytes at offset 768 of 768 bytes of device memory, past its end
        map_in_graph_is_too_large: 0 unchecked
          warning[out-of-bounds]: kernel `copy_tile_out` is given a tensor map that covers 64 bytes at offset 768 of 768 bytes of device memory, past its end
    "#]].assert_eq(&outcomes("older/libsanitizer-public.so"));
}
