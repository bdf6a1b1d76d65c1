//! What the model tells the rules, beyond calls and objects. It holds copies of objects, so it stays valid for ever.

mod bound;
mod collective;
mod observation;
mod report;
mod shortfall;
mod stall;
mod step;

pub use bound::Bound;
pub use collective::{CommunicatorChange, Departure, LaunchedCollective, NcclCall};
pub use observation::{Conflict, Fact, Link, Observation, Observations, Origin, Path, Reuse, StaleInput};
pub use report::{
    BadRegion, Corruption, DeviceReport, Fault, History, KernelAccess, KernelRace, Stray, Suspect, Target,
};
pub use shortfall::{Need, Shape, Shortfall};
pub use stall::{Blocker, Obstacle, Stall};
pub use step::{BadValue, CompiledStep, Harm, OriginKind, Step, StepTensor, ValueOrigin};
