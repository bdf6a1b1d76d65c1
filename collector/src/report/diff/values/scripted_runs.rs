//! Scripts two runs of one program for the tests, and compares them.

use crate::analysis::Results;
use crate::event::{Ending, Event, ProcessId, ThreadId};
use crate::model::script::Script;
use crate::report::Policy;
use crate::report::diff::compare;
use crate::report::timed_script::save;
use cutrace_wire::message::Message;
use cutrace_wire::tensor::ElementType;
use cutrace_wire::values::Usage::{Read, Unknown, Written};
use cutrace_wire::values::{Digest, Extremes, Operand, Scan, ScannedWork, Usage};
use serde_json::Value;
use tempfile::NamedTempFile;

pub const SEGMENT: u64 = 0x7000_0000_0000;
pub const BYTES: u64 = 512;

#[derive(Clone, Copy)]
pub struct Tensor(pub u64, pub Option<ElementType>);

/// A tensor as a step is given it, with the hash that it has afterwards.
pub type Given = (Tensor, Usage, u64);

/// One run of a program whose lines are numbers. A hash's thousands are its tensor's greatest value.
pub struct Run {
    pub script: Script,
    /// It is 0 in the first run and 1 in the second, so adding it to a hash makes the runs differ.
    pub side: u64,
    next_address: u64,
    pub scans: u64,
    /// If set, digests wait here.
    pub late: Option<Vec<Message>>,
    pub is_capturing: bool,
}

pub fn digest(hash: u64) -> Digest {
    let extremes = Some(Extremes { least: -1.0, greatest: (hash / 1000) as f64 });
    Digest { hash, nans: 0, infinities: 0, extremes }
}

impl Run {
    pub fn new(side: u64) -> Self {
        let mut script = Script::new();
        script.allocate(SEGMENT, 1 << 30);
        Self { script, side, next_address: SEGMENT + (side << 20), scans: 0, late: None, is_capturing: false }
    }

    pub fn block(&mut self, line: u64, element: Option<ElementType>) -> Tensor {
        self.next_address += BYTES;
        self.script.tensor(self.next_address, BYTES).with_stack(&[("app", line)]);
        Tensor(self.next_address, element)
    }

    pub fn empty(&mut self, line: u64) -> Tensor {
        self.block(line, Some(ElementType::Float32))
    }

    pub fn say(&mut self, message: Message) {
        self.script.events.push(Event::Message(ThreadId(self.script.thread), message));
    }

    /// Sends the scan of the open call, and returns its digests.
    pub fn scan(&mut self, work: ScannedWork, bytes: u64, given: &[Given]) -> Message {
        let operand = |&(Tensor(address, element), usage, _): &Given| Operand {
            address,
            bytes,
            element,
            usage,
            is_scanned: true,
        };
        self.scans += 1;
        let operands = given.iter().map(operand).collect();
        self.say(Message::Scanning(Scan { number: self.scans, work, is_captured: self.is_capturing, operands }));
        Message::Digested(self.scans, given.iter().map(|(.., hash)| digest(*hash)).collect())
    }

    pub fn finish(&mut self, digests: Message) {
        match &mut self.late {
            Some(late) => late.push(digests),
            None => self.say(digests),
        }
    }

    pub fn launch_with(&mut self, line: u64, name: &str, arguments: &[u64], given: &[Given]) {
        let kernel = self.script.kernel(name, arguments);
        self.script.enter("cuLaunchKernel", &[]).with_stack(&[("app", line)]);
        let digests = self.scan(ScannedWork::Launch, BYTES, given);
        self.script.exit(0, &[], vec![kernel]);
        self.finish(digests);
    }

    pub fn launch(&mut self, line: u64, name: &str, given: &[Given]) {
        self.launch_with(line, name, &[], given);
    }

    /// Puts a launch into the graph that `stream` is capturing, and returns the digests of one replay.
    pub fn capture(&mut self, line: u64, stream: u64, name: &str, given: &[Given]) -> Message {
        let kernel = self.script.kernel(name, &[]);
        self.script.enter("cuLaunchKernel", &[("stream", stream)]).with_stack(&[("app", line)]);
        self.is_capturing = true;
        let digests = self.scan(ScannedWork::Launch, BYTES, given);
        self.is_capturing = false;
        self.script.exit(0, &[], vec![kernel]);
        digests
    }

    /// An operator that allocates its result.
    pub fn compute(&mut self, line: u64, name: &str, (input, its_hash): (Tensor, u64), hash: u64) -> (Tensor, u64) {
        let result = self.empty(line);
        self.launch(line, name, &[(result, Written, hash), (input, Read, its_hash)]);
        (result, hash)
    }

    pub fn copy_in(&mut self, line: u64, tensor: Tensor, size: u64, hash: u64) {
        self.script.enter("cuMemcpyHtoD_v2", &[("dst", tensor.0), ("size", size)]).with_stack(&[("app", line)]);
        let digests = self.scan(ScannedWork::Upload, BYTES, &[(tensor, Written, hash)]);
        self.script.exit(0, &[], Vec::new());
        self.finish(digests);
    }

    pub fn upload(&mut self, line: u64, hash: u64) -> (Tensor, u64) {
        let tensor = self.empty(line);
        self.copy_in(line, tensor, BYTES, hash);
        (tensor, hash)
    }

    pub fn download(&mut self, line: u64, (tensor, hash): (Tensor, u64)) {
        self.script.enter("cuMemcpyDtoH_v2", &[("src", tensor.0), ("size", BYTES)]).with_stack(&[("app", line)]);
        let digests = self.scan(ScannedWork::Download, BYTES, &[(tensor, Read, hash)]);
        self.script.exit(0, &[], Vec::new());
        self.finish(digests);
    }

    /// Zeros at `line`, and a sum into them on the next.
    pub fn sum(&mut self, line: u64, (input, its_hash): (Tensor, u64), hash: u64) -> (Tensor, u64) {
        let total = self.empty(line);
        self.launch(line, "zero", &[(total, Written, 0)]);
        self.launch(line + 1, "scatter_add", &[(total, Unknown, hash), (input, Read, its_hash)]);
        (total, hash)
    }

    pub fn save(&self) -> (NamedTempFile, Results) {
        let end = [Event::ProcessEnd(ProcessId(0), Ending::Exited(0)), Event::End];
        save(&Vec::from_iter((0..).step_by(1000).zip(self.script.events.iter().cloned().chain(end))))
    }
}

pub struct Outcome(Value);

pub fn diff_with(policy: &Policy, program: impl Fn(&mut Run)) -> Outcome {
    let [(first, a), (second, b)] = [0, 1].map(|side| {
        let mut run = Run::new(side);
        program(&mut run);
        run.save()
    });
    Outcome(serde_json::to_value(compare([first.path(), second.path()], [a, b], policy).unwrap()).unwrap())
}

pub fn diff(program: impl Fn(&mut Run)) -> Outcome {
    diff_with(&Policy::default(), program)
}

impl Outcome {
    #[track_caller]
    pub fn blames(self, line: u64) -> Self {
        let finding = &self.0["findings"][0];
        assert_eq!(finding["stack"][0]["offset"], line, "{:#}", self.0);
        assert_eq!([&finding["rule"], &finding["severity"]], ["first-difference", "warning"]);
        assert_eq!(self.0["differs"], true);
        self
    }

    #[track_caller]
    pub fn has_no_difference(self) -> Self {
        assert!(self.0["findings"][0].is_null() && self.0["differs"] == false, "{:#}", self.0);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.0.to_string().contains(words), "{:#}", self.0);
        self
    }
}
