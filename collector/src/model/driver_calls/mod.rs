//! Hands each driver call to the owners that it concerns: stream order, graphs, contents, races and work in flight.

mod array_types;
mod blocking;
mod build_work;
mod dispatch;
mod exports;
mod graph_calls;
mod nccl_calls;
mod rebind;
mod run_work;
mod state;
mod stream_calls;
mod variables;

pub use blocking::may_block;
pub use dispatch::{add_object, follow_call, follow_creation, is_captured};
pub use nccl_calls::{enter_nccl_call, exit_nccl_call};
pub use state::Device;
pub use stream_calls::enter_host_function;
