//! The names of CUDA's return codes.

use cutrace_wire::api::Layer;
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::LazyLock;

/// Each line has a code, the driver's or the library's name for it and the runtime's, with `-` for none.
static NAMES: LazyLock<FxHashMap<u32, (&str, &str)>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let (code, names) = line.split_once(' ')?;
        Some((code.parse().ok()?, names.split_once(' ')?))
    };
    include_str!("statuses.txt").lines().filter_map(row).collect()
});

pub fn status_name(layer: Layer, status: Status) -> Cow<'static, str> {
    let name = NAMES.get(&status.0).map(|&(driver, runtime)| match layer {
        Layer::Blas if status.is_ok() => "CUBLAS_STATUS_SUCCESS",
        Layer::Sparse if status.is_ok() => "CUSPARSE_STATUS_SUCCESS",
        Layer::Nccl if status.is_ok() => "ncclSuccess",
        Layer::Runtime => runtime,
        _ => driver,
    });
    name.filter(|name| *name != "-").map_or_else(|| format!("error {}", status.0).into(), Cow::from)
}
