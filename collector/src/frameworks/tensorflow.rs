//! TensorFlow.

use super::facts::Facts;
use cutrace_wire::libraries::Framework;
use cutrace_wire::pool::Pool;

pub const FACTS: Facts = Facts { libraries: Some(Framework::TensorFlow), pool: Some(Pool::TensorFlow), ..Facts::NONE };
