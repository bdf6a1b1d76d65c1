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
    name.filter(|name| *name != "-").map_or_else(|| format!("error {}", returned_code(layer, status)).into(), Cow::from)
}

/// The number that the program got. `Status::of` has added an offset to it, which keeps each library's codes apart.
fn returned_code(layer: Layer, status: Status) -> u32 {
    let offset = Status::of(layer, 1).0 - 1;
    status.0.checked_sub(offset).unwrap_or(status.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_without_a_name_is_shown_as_its_library_returned_it() {
        let name = |layer, code| status_name(layer, Status::of(layer, code));
        assert_eq!(name(Layer::Blas, 7), "CUBLAS_STATUS_INVALID_VALUE");
        for layer in [Layer::Driver, Layer::Runtime, Layer::Blas, Layer::Sparse, Layer::Nccl] {
            assert_eq!(name(layer, 99), "error 99");
        }
    }
}
