//! The host's stand-ins for `__device__` and `__constant__` variables.
//!
//! They are registered at start-up, also in programs that never go on to use CUDA, so they wait in the
//! backlog.

use crate::backlog;
use crate::hook::Call;
use cutrace_wire::api::Effect;
use cutrace_wire::record::{Builder, Part, Tag};
use std::ffi::{CStr, c_char};

#[cold]
pub fn note(call: Call) -> Option<()> {
    let (mut builder, word) = (Builder::default(), |index| call.frame.word(index));
    if call.binding.plan.effect == Effect::RegisterVariable {
        // Template libraries define thousands of empty tag objects.
        let (file, stand_in, name, size) = (word(0), word(1), word(3), Some(word(5)).filter(|size| *size > 1)?);
        builder.begin_definition(Tag::Variable);
        builder.extend([file, stand_in, size]);
        // SAFETY: the compiler generates this call, with a string literal.
        builder.text(Part::Text, 0, unsafe { CStr::from_ptr((name as *const c_char).as_ref()?) }.to_bytes());
    } else {
        builder.begin_definition(Tag::FileGone);
        builder.push(word(0));
    }
    backlog::add(builder.finish())
}
