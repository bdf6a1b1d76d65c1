//! The `cutrace` program.

/// The model makes and drops small objects in bursts, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    cutrace_collector::main()
}
