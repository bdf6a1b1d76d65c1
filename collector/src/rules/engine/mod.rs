//! Runs each rule's detector on the model's changes, and weighs the model's doubts for it.

mod certainty;
mod checker;
mod detector;

pub use certainty::{Certainty, Graded};
pub use checker::{Checker, NewDetector};
pub use detector::{Detector, FinishedCall, Options, Stateless};
