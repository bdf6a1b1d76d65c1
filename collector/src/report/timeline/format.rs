//! The two file formats of a timeline.

use bytesize::ByteSize;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Chrome's Trace Event JSON
    Json,
    /// Perfetto's protobuf
    Perfetto,
}

impl Format {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Json => ".trace.json",
            Self::Perfetto => ".pftrace",
        }
    }

    pub fn of(path: &Path) -> Self {
        if path.extension().is_some_and(|extension| extension == "pftrace") { Self::Perfetto } else { Self::Json }
    }

    /// The size at which a timeline stops, which is well below what a browser can open.
    pub(super) fn default_limit(self) -> ByteSize {
        ByteSize::mb(if self == Self::Json { 200 } else { 400 })
    }
}
