//! What several rules share.

pub mod dump_notes;
pub mod evidence;
pub mod holders;
pub mod kernel_access;
pub mod observed;
pub mod ranks;
pub mod retries;
