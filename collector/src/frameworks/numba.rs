//! Numba, whose CUDA target is also a package of its own.

use super::facts::Facts;

pub const FACTS: Facts = Facts { launchers: &["numba/", "numba_cuda/"], ..Facts::NONE };
