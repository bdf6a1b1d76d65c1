//! Reads the facts of a call, and makes records of them. It never acts on the device, and knows no check.

pub mod addresses;
pub mod arguments;
pub mod binding;
pub mod block_request;
pub mod call;
pub mod kernels;
mod memory_arguments;
pub mod nccl;
mod nccl_state;
pub mod observer;
mod open_calls;
mod plan;
pub mod platform;
pub mod recorder;
mod scalars;
pub mod thread_state;
mod unique_id;
mod uploads;
pub mod variables;
