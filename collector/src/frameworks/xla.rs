//! XLA, which runs JAX's programs.

use super::facts::Facts;
use cutrace_wire::libraries::Framework;
use cutrace_wire::pool::Pool;

pub const FACTS: Facts =
    Facts { libraries: Some(Framework::Xla), pool: Some(Pool::Xla), known_as: Some("JAX (XLA)"), ..Facts::NONE };
