//! x86-64 on Linux.

pub mod abi;
pub mod detour;
pub mod exports;
pub mod jump_buffer;
pub mod machine_code;
pub mod memory_result;
pub mod signal_context;
pub mod thread_pointer;
pub mod unwind_table;
pub mod va_list;
