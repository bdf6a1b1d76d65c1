//! A training run with a real GPU's stacks and times, made by repeating one step of a recording.

use super::timed_script::save;
use crate::analysis::Results;
use crate::event::{Event, ThreadId, Time};
use crate::trace::Reader;
use cutrace_wire::message::{Activity, CallInfo, Message, Timed};
use std::fs::File;
use std::ops::{ControlFlow, Range};
use tempfile::NamedTempFile;

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recorded/frameworks/training.cutrace");
/// Each step draws its input with this kernel, and the program ends with `isfinite`, which first takes an absolute value.
const FIRST_KERNEL: &str = "distribution_elementwise";
const KERNEL_AFTER_STEPS: &str = "AbsFunctor";

fn times(event: &Event) -> Option<&Timed> {
    if let Event::Message(_, Message::Timed(timed)) = event { Some(timed) } else { None }
}

fn correlation(event: &Event) -> Option<u32> {
    if let Event::Message(_, Message::Call(CallInfo::Correlation(number))) = event { Some(*number) } else { None }
}

/// `change` may alter the time of each kernel, given its name.
pub fn repeated_step(steps: u32, mut change: impl FnMut(&str, &mut Range<Time>)) -> (NamedTempFile, Results) {
    let mut recorded = Vec::new();
    Reader::new(File::open(RECORDING).unwrap()).unwrap().for_each(|time, event| {
        recorded.push((time, event.clone()));
        ControlFlow::Continue(())
    });
    let name_of = |timed: &Timed| {
        recorded.iter().find_map(|(_, event)| match event {
            Event::Message(_, Message::KernelName(id, name)) if timed.activity == Activity::Kernel(*id) => Some(name),
            _ => None,
        })
    };
    let all_times = Vec::from_iter(recorded.iter().filter_map(|(_, event)| times(event)).map(|it| (it, name_of(it))));
    let last_launch_of = |part: &str| {
        let is_wanted = |name: &Option<&String>| name.is_some_and(|name| name.contains(part));
        all_times.iter().filter(|(_, name)| is_wanted(name)).map(|(timed, _)| timed.correlation).max().unwrap()
    };
    let launches = last_launch_of(FIRST_KERNEL)..last_launch_of(KERNEL_AFTER_STEPS);
    let position_of = |number| recorded.iter().position(|(_, event)| correlation(event) == Some(number)).unwrap();
    let is_outermost = |(_, event): &(Time, Event)| matches!(event, Event::Enter(enter) if enter.depth == 0);
    let is_return = |(_, event): &(Time, Event)| matches!(event, Event::Exit(exit) if exit.depth == 0);
    let last = all_times.iter().map(|(timed, _)| timed.correlation).filter(|it| launches.contains(it)).max().unwrap();
    let begin = recorded[..position_of(launches.start)].iter().rposition(is_outermost).unwrap();
    let step = &recorded[begin..=position_of(last) + recorded[position_of(last)..].iter().position(is_return).unwrap()];

    let (start, length) = (recorded.last().unwrap().0, step.last().unwrap().0 - step[0].0 + 100_000);
    let is_call = |event: &Event| matches!(event, Event::Enter(_) | Event::Exit(_)) || correlation(event).is_some();
    let is_later = |at: usize, event: &Event| {
        at >= begin
            && (is_call(event)
                || matches!(event, Event::Pool(_) | Event::ThreadEnd(_) | Event::ProcessEnd(..) | Event::End))
    };
    let definitions = recorded.iter().enumerate().filter(|(at, (_, event))| !is_later(*at, event));
    let mut events = Vec::from_iter(definitions.map(|(_, event)| event.clone()));
    for repeat in 1..=steps {
        let (delay, renumbered) = (start + Time::from(repeat) * length - step[0].0, repeat << 20);
        for (time, mut event) in step.iter().filter(|(_, event)| is_call(event)).cloned() {
            if let Event::Message(_, Message::Call(CallInfo::Correlation(number))) = &mut event {
                *number += renumbered;
            }
            events.push((time + delay, event));
        }
        for (timed, name) in all_times.iter().filter(|(timed, _)| launches.contains(&timed.correlation)) {
            let mut time = timed.time.start + delay..timed.time.end + delay;
            name.inspect(|name| change(name, &mut time));
            let timed = Timed { time, correlation: timed.correlation + renumbered, ..(*timed).clone() };
            events.push((events.last().unwrap().0, Event::Message(ThreadId(0), Message::Timed(timed))));
        }
    }
    save(&events)
}
