//! The line of a dump for each change in a memory pool.

use cutrace_wire::pool::{Block, Pool, PoolChange, Refusal};

/// Describes a change, as in `PyTorch block allocated: address=0x7f00, size=4`. What is not known is left out.
pub fn describe(change: &PoolChange) -> String {
    let number = |name, value: Option<u64>| value.map(|value| format!("{name}={value}"));
    let hex = |name, value: Option<u64>| value.map(|value| format!("{name}={value:#x}"));
    let (pool, what, fields) = match *change {
        PoolChange::Allocated(Block { pool, address, size, pool_size, device, stream, heap, may_be_private }) => {
            let fields = vec![
                hex("address", Some(address)),
                number("size", Some(size)),
                number("pool_size", Some(pool_size)),
                number("device", device.map(u64::from)),
                hex("stream", stream),
                number("heap", heap.map(|heap| heap.0)),
                may_be_private.then(|| "may_be_private=true".into()),
            ];
            (pool, "block allocated", fields)
        }
        PoolChange::Freed { pool, address, heap } => {
            (pool, "block freed", vec![hex("address", Some(address)), number("heap", heap.map(|heap| heap.0))])
        }
        PoolChange::Refused(Refusal { pool, size, device, allocated, reserved }) => {
            let fields = vec![
                number("size", Some(size)),
                number("device", device.map(u64::from)),
                number("allocated", allocated),
                number("reserved", reserved),
            ];
            (pool, "request refused", fields)
        }
        PoolChange::Typed { pool, address, tensor } => {
            (pool, "block typed", vec![hex("address", Some(address)), Some(format!("type={tensor}"))])
        }
        PoolChange::Resized { address, size } => {
            (Pool::Nvtx, "block resized", vec![hex("address", Some(address)), number("size", Some(size))])
        }
        PoolChange::HeapRegistered { heap, address, size } => {
            let fields = vec![number("heap", Some(heap.0)), hex("address", Some(address)), number("size", Some(size))];
            (Pool::Nvtx, "heap registered", fields)
        }
        PoolChange::HeapReset { heap } => (Pool::Nvtx, "heap reset", vec![number("heap", Some(heap.0))]),
        PoolChange::HeapUnregistered { heap } => (Pool::Nvtx, "heap unregistered", vec![number("heap", Some(heap.0))]),
    };
    format!("{} {what}: {}", pool.name(), fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
