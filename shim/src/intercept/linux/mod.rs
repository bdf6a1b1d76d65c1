//! On Linux a hook is reached in three ways: as an exported symbol ([`exports`]), as an address that [`dlsym`] or
//! `cuGetProcAddress` handed out, or through a patch on a static runtime ([`static_runtime`]).

mod buffers;
mod children;
mod current_device;
mod dlsym;
mod exports;
mod getenv;
mod hidden;
mod jumps;
mod lifecycle;
mod python_package;
mod pytorch_reports;
mod record_function;
mod references;
mod resolve;
mod signal_actions;
mod signal_masks;
mod static_runtime;
mod stripped_runtime;
