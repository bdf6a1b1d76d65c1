//! What surrounds the call that the model is applying.

use super::call::LibraryOperand;
use crate::event::Catalog;
use crate::model::site::{CallSite, Seq};

pub struct CallEnv<'a> {
    pub catalog: &'a Catalog,
    /// The outermost call that the thread is in.
    pub site: CallSite,
    /// The sequence number of the entry or the exit that is being applied.
    pub seq: Seq,
    /// The operands of the outermost call, if it is a cuBLAS or cuSPARSE operation.
    pub operands: &'a [LibraryOperand],
}

impl CallEnv<'_> {
    /// Whether the call is made by one of NVIDIA's libraries, and not by the program.
    pub fn by_library(&self) -> bool {
        self.site.api.layer.is_library() || self.catalog.is_from_nvidia(self.site.stack)
    }
}
