//! Tells [`forward`] when PyTorch makes a node of its autograd graph, and when it runs one.
//!
//! A node's constructor takes the next sequence number of its thread, and keeps that and the thread's number. The wrappers
//! have nothing to clean up, so C++ exceptions pass through them.

use super::imports::{self, CPU_LIBRARY, Wrapper};
use crate::os::modules::Module;
use crate::pools::output::is_recording;
use crate::pools::real::Real;
use crate::stack::forward::{self, NodeId};
use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;

/// This library makes the nodes of `torch.autograd.Function`, and so those of compiled code.
const PYTHON_LIBRARY: &CStr = c"libtorch_python.so";
const NEXT_NUMBER_NAME: &str = "_ZN2at15sequence_number17get_and_incrementEv";
const THREAD_NUMBER_NAME: &str = "_ZN2at14RecordFunction15currentThreadIdEv";
const EVALUATE_NAME: &str = "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE";

static NEXT_NUMBER: Real = Real::new();
static THREAD_NUMBER: Real = Real::new();
static EVALUATE: Real = Real::new();

/// The start of a `torch::autograd::Node` that derives from `std::enable_shared_from_this`.
#[repr(C)]
struct Node {
    _vtable: usize,
    this: *const Node,
    _owners: usize,
    sequence: u64,
    _place_in_graph: [u64; 2],
    thread: u64,
}

/// The caller holds the loader's lock.
pub fn attach(all: &[Module<'_>]) -> Option<()> {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    let python = imports::library(all, PYTHON_LIBRARY).filter(|library| imports::is_new(library, &SEEN))?;
    let cpu = imports::library(all, CPU_LIBRARY)?;
    THREAD_NUMBER.set(cpu.export(THREAD_NUMBER_NAME)?);
    let wrappers = [
        Wrapper { name: NEXT_NUMBER_NAME, real: &NEXT_NUMBER, function: next_number as _ },
        Wrapper { name: EVALUATE_NAME, real: &EVALUATE, function: evaluate as _ },
    ];
    // SAFETY: each wrapper has the signature that its function's name gives.
    let wrap = |library| unsafe { imports::wrap(all, library, &wrappers) };
    let interpreter = all.iter().find_map(|module| module.export("Py_GetVersion"))?;
    forward::start(cpu.exported_range(EVALUATE_NAME)?, interpreter).then(|| [cpu, python].into_iter().for_each(wrap))
}

#[unsafe(link_section = ".text$hot")]
unsafe extern "C-unwind" fn next_number() -> u64 {
    type Function = unsafe extern "C-unwind" fn() -> u64;
    // SAFETY: `attach` found both. The node's constructor is about to ask for the thread's number itself.
    unsafe {
        let sequence = NEXT_NUMBER.get::<Function>()();
        if is_recording() {
            forward::note_node(NodeId { thread: THREAD_NUMBER.get::<Function>()(), sequence });
        }
        sequence
    }
}

#[unsafe(link_section = ".text$hot")]
unsafe extern "C-unwind" fn evaluate(engine: usize, task: usize, node: *const Node, inputs: usize, queue: usize) {
    type Function = unsafe extern "C-unwind" fn(usize, usize, *const Node, usize, usize);
    // SAFETY: these are the caller's own arguments to that function, and a node of any version is longer than a `Node`.
    unsafe {
        // A node that does not point to itself has another layout.
        let id = ((*node).this == node).then(|| NodeId { thread: (*node).thread, sequence: (*node).sequence });
        forward::in_backward_of(id, || EVALUATE.get::<Function>()(engine, task, node, inputs, queue));
    }
}
