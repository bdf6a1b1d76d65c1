//! Resolves addresses to functions and lines while the program runs, so that the trace opens on any machine.

mod declaration;
pub mod device_code;
mod image;
mod pdb;
mod types;
pub mod xla;

pub use image::map;
pub use types::KernelTypes;

use crate::event::batch::{Barrier, Batch};
use crate::event::{Address, Event};
use crossbeam_channel::{Receiver, Sender};
use image::Symbolizer;
use rustc_hash::FxHashSet;
use std::cell::LazyCell;
use std::path::PathBuf;

enum Request {
    /// The file of the next module id.
    Module(PathBuf),
    Addresses(Vec<Address>),
    Barrier,
}

/// Sends requests to the [`Worker`]. It never blocks, since reading a large library's debug information must not hold
/// up the rings.
pub struct Requests(Sender<Request>);

pub struct Worker(Receiver<Request>);

pub fn queue() -> (Requests, Worker) {
    let (sender, receiver) = crossbeam_channel::unbounded();
    (Requests(sender), Worker(receiver))
}

impl Requests {
    pub fn add_module(&self, path: PathBuf) {
        let _ = self.0.send(Request::Module(path));
    }

    pub fn send_barrier(&self) {
        let _ = self.0.send(Request::Barrier);
    }

    pub fn resolve(&self, addresses: Vec<Address>) {
        let _ = self.0.send(Request::Addresses(addresses));
    }
}

impl Worker {
    /// Answers requests until there can be no more.
    pub fn run(self, sink: &Sender<Batch>) {
        let (mut modules, mut done) = (Vec::new(), FxHashSet::default());
        for request in self.0 {
            match request {
                Request::Module(path) => modules.push(LazyCell::new(move || Symbolizer::open(&path))),
                Request::Barrier => _ = sink.send(Batch { barrier: Some(Barrier::Symbols), ..Batch::default() }),
                Request::Addresses(addresses) => {
                    let resolved =
                        addresses.into_iter().filter(|address| done.insert(*address)).filter_map(|address| {
                            let module = modules.get(address.module?.0 as usize)?.as_ref()?;
                            // The call is the instruction before its return address.
                            let symbols = module.resolve(address.offset.saturating_sub(1));
                            (!symbols.is_empty()).then_some(Event::Symbols(address, symbols))
                        });
                    let _ = sink.send(resolved.collect());
                }
            }
        }
    }
}
