//! The export of `cudaGetDevice`, which PyTorch calls twelve times for each launch.
//!
//! Only its failures are of interest, and asking twice changes nothing. So it goes straight to the real function, and is
//! repeated through the hook if it fails. A module's first call takes the hook too, since it may start the runtime.

use super::exports::entry_point;
use super::resolve::{ROUTES, Route};
use crate::arch::exports::define_direct_export;
use crate::record::session::SKIPS_QUERIES;

const ID: usize = include!(concat!(env!("OUT_DIR"), "/current_device_id.rs"));

define_direct_export!(cudaGetDevice, id: ID, enabled: SKIPS_QUERIES, routes: ROUTES, route: Route, entry: entry_point);
