//! The host-side symbols of `__device__` and `__constant__` variables.

use crate::event::Variable;
use rangemap::RangeMap;
use std::rc::Rc;

#[derive(Default)]
pub struct Variables(RangeMap<u64, Rc<Variable>>);

impl Variables {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The variable whose host-side symbol has this address in it.
    pub fn at(&self, address: u64) -> Option<&Variable> {
        self.0.get(&address).map(Rc::as_ref)
    }

    pub fn add(&mut self, variable: &Variable) {
        if let Some(end) = variable.address.checked_add(variable.size).filter(|_| variable.size > 0) {
            self.0.insert(variable.address..end, Rc::new(variable.clone()));
        }
    }

    pub fn remove_file(&mut self, file: u64) {
        let gone = self.0.iter().filter(|(_, variable)| variable.file == file);
        for range in gone.map(|(range, _)| range.clone()).collect::<Vec<_>>() {
            self.0.remove(range);
        }
    }
}
