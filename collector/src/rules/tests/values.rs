//! Which step is blamed for a NaN, and when.

use super::notes;
use crate::event::{Event, ThreadId};
use crate::model::script::Script;
use crate::rules::{Finding, Options};
use cutrace_wire::message::{DeviceAssertion, Message};
use cutrace_wire::tensor::ElementType::{self, Bool, Float16, Float32, Int64};
use cutrace_wire::values::Usage::{self, Read, Unknown, Updated, Written};
use cutrace_wire::values::{Digest, Extremes, Operand, Scan, ScannedWork};

const NUMBERS: u64 = 64;
const FILL: &str = "_ZN2at6native4FillE";
const COPY: &str = "_ZN2at6native4copyE";
const POINTWISE: &str = "_ZN2at6native29vectorized_elementwise_kernelE";
const UNSCALE: &str = "_ZN2at6native28amp_foreach_non_finite_checkE";

/// A block's number, and its type.
type Tensor = (u64, Option<ElementType>);
const X: Tensor = (0, Some(Float32));
const Y: Tensor = (1, Some(Float32));
const Z: Tensor = (2, Some(Float32));
const HALF: Tensor = (3, Some(Float16));
const INDICES: Tensor = (4, Some(Int64));
const FLAG: Tensor = (5, Some(Bool));
const BYTES: Tensor = (6, None);

/// The NaNs and the infinities that a step leaves.
type Left = Option<(u64, u64)>;
const UNSCANNED: Left = None;
const FINITE: Left = Some((0, 0));
const NANS: Left = Some((3, 0));
const MORE_NANS: Left = Some((9, 0));
const INFINITIES: Left = Some((0, 3));

struct Program {
    script: Script,
    scans: u64,
    is_capturing: bool,
}

fn address((number, _): Tensor) -> u64 {
    super::A + 4096 * number
}

impl Program {
    /// `X` has been uploaded, and is finite.
    fn new() -> Self {
        let mut script = Script::new();
        script.allocate(super::A, 1 << 20);
        for tensor in [X, Y, Z, HALF, INDICES, FLAG, BYTES] {
            script.tensor(address(tensor), 512);
        }
        let mut program = Self { script, scans: 0, is_capturing: false };
        program.transfer(ScannedWork::Upload, &[(X, Written, FINITE)]);
        program
    }

    fn send(&mut self, message: Message) -> &mut Self {
        self.script.events.push(Event::Message(ThreadId(0), message));
        self
    }

    fn scan(&mut self, work: ScannedWork, numbers: u64, given: &[(Tensor, Usage, Left)]) {
        let operand = |&(tensor, usage, left): &(Tensor, Usage, Left)| {
            let bytes = numbers * tensor.1.map_or(1, ElementType::bytes);
            Operand { address: address(tensor), bytes, element: tensor.1, usage, is_scanned: left.is_some() }
        };
        self.scans += 1;
        let (number, operands) = (self.scans, given.iter().map(operand).collect());
        self.send(Message::Scanning(Scan { number, work, is_captured: self.is_capturing, operands }));
    }

    fn digest(&mut self, scan: u64, left: impl IntoIterator<Item = Left>) -> &mut Self {
        let (hash, extremes) = (self.script.events.len() as u64, Some(Extremes { least: 100.0, greatest: 611.0 }));
        let digests = left.into_iter().flatten().map(|(nans, infinities)| Digest { hash, nans, infinities, extremes });
        self.send(Message::Digested(scan, digests.collect()))
    }

    fn queue(&mut self, kernel: &str, arguments: &[u64], given: &[(Tensor, Usage, Left)]) -> &mut Self {
        let line = kernel.bytes().map(u64::from).sum();
        let parameters = self.script.kernel(kernel, arguments);
        self.script.enter("cuLaunchKernel", &[]).with_stack(&[("app", line)]);
        self.scan(ScannedWork::Launch, NUMBERS, given);
        self.script.exit(0, &[], vec![parameters]);
        self
    }

    /// Each kernel is launched from a line of its own.
    fn launch(&mut self, kernel: &str, given: &[(Tensor, Usage, Left)]) -> &mut Self {
        let scan = self.queue(kernel, &[], given).scans;
        self.digest(scan, given.iter().map(|it| it.2))
    }

    fn map(&mut self, kernel: &str, from: Tensor, to: Tensor, left: Left) -> &mut Self {
        self.launch(kernel, &[(from, Read, UNSCANNED), (to, Written, left)])
    }

    fn transfer_of(&mut self, work: ScannedWork, numbers: u64, given: &[(Tensor, Usage, Left)]) -> &mut Self {
        self.script.enter("cuMemcpy", &[]);
        self.scan(work, numbers, given);
        self.digest(self.scans, given.iter().map(|it| it.2)).script.exit(0, &[], Vec::new());
        self
    }

    fn transfer(&mut self, work: ScannedWork, given: &[(Tensor, Usage, Left)]) -> &mut Self {
        self.transfer_of(work, NUMBERS, given)
    }

    fn download(&mut self, tensor: Tensor, left: Left) -> &mut Self {
        self.transfer(ScannedWork::Download, &[(tensor, Read, left)])
    }

    fn fail_assertion(&mut self) -> &mut Self {
        let (file, function, text) = ("k.cu".into(), "lookup".into(), "ok".into());
        let assertion = DeviceAssertion { file, line: 1, function, block: [0; 3], thread: [0; 3], text };
        self.send(Message::DeviceAssertion(assertion)).script.fail("cuCtxSynchronize", &[], 710);
        self
    }

    fn findings(&self) -> Vec<Finding> {
        self.script.analyze(Options::default()).findings.in_order().into_iter().cloned().collect()
    }

    /// The kernel or else the call of each `non-finite` finding.
    fn blamed(&self) -> Vec<String> {
        let findings = self.findings().into_iter().filter(|finding| finding.rule.id == "non-finite");
        findings.map(|finding| finding.subject.kernel.unwrap_or(finding.site.api.name.into())).collect()
    }
}

const NOBODY: [&str; 0] = [];

#[test]
fn a_nan_is_blamed_on_its_maker_once_it_reaches_the_host() {
    let mut program = Program::new();
    program.map("log", X, Y, NANS).map("spread", Y, Z, MORE_NANS);
    assert_eq!(program.download(Z, FINITE).blamed(), NOBODY);
    assert_eq!(program.download(Z, NANS).blamed(), ["log"]);
    let [finding] = &program.findings()[..] else { panic!() };
    assert_eq!(finding.message.to_string(), "kernel `log` makes 3 NaNs in float32[64]");
    assert_eq!(notes(finding)[0], "it was given float32[64], from 100 to 611, written at ");
}

#[test]
fn an_origin_in_every_round_is_one_finding_with_a_count() {
    let mut program = Program::new();
    for _ in 0..5 {
        program.map("clean", X, Y, FINITE).map("log", X, Y, NANS).download(Y, NANS).download(Y, NANS);
    }
    assert_eq!(Vec::from_iter(program.findings().iter().map(|finding| finding.count)), [5]);
}

#[test]
fn a_hidden_nan_is_not_blamed_for_a_later_one() {
    let mut program = Program::new();
    program.map("hidden", X, Y, NANS).map("divide", X, HALF, MORE_NANS);
    program.launch("select", &[(Y, Read, UNSCANNED), (HALF, Read, UNSCANNED), (Z, Written, MORE_NANS)]);
    assert_eq!(program.download(Z, NANS).blamed(), ["divide"]);
}

#[test]
fn an_overflow_is_blamed_for_its_nan_but_a_mask_is_not() {
    let after =
        |maker| Program::new().map(maker, X, HALF, INFINITIES).map("norm", HALF, Y, NANS).download(Y, NANS).blamed();
    assert_eq!([after("project"), after(FILL)], [["project"], ["norm"]]);
}

#[test]
fn the_first_overflow_is_blamed_and_not_a_sum_that_adds_to_it() {
    let mut program = Program::new();
    program.map("project", X, Y, INFINITIES).map(POINTWISE, Y, Z, Some((0, 9))).map("norm", Z, HALF, NANS);
    assert_eq!(program.download(HALF, NANS).blamed(), ["project"]);
}

#[test]
fn an_infinity_does_harm_on_the_host_only_as_a_scalar() {
    let mut program = Program::new();
    assert_eq!(program.map("exp", X, Y, INFINITIES).download(Y, INFINITIES).blamed(), NOBODY);
    assert_eq!(program.transfer_of(ScannedWork::Download, 1, &[(Y, Read, Some((0, 1)))]).blamed(), ["exp"]);
}

#[test]
fn nans_that_the_program_put_there_are_data() {
    let used = |program: &mut Program| program.map("use", Y, Z, MORE_NANS).download(Z, NANS).blamed();
    assert_eq!(used(Program::new().transfer(ScannedWork::Upload, &[(Y, Written, NANS)])), NOBODY);
    assert_eq!(used(Program::new().transfer(ScannedWork::Collective, &[(Y, Written, NANS)])), NOBODY);
    assert_eq!(used(Program::new().launch(FILL, &[(Y, Written, NANS)])), NOBODY);
    let marked_with = |value: f64| {
        used(
            Program::new()
                .queue("mark", &[value.to_bits()], &[(X, Read, UNSCANNED), (Y, Written, NANS)])
                .digest(2, [NANS]),
        )
    };
    assert_eq!([marked_with(f64::NAN), marked_with(1.5)], [vec![], vec!["mark"]]);
}

#[test]
fn a_pointwise_kernel_that_adds_to_missing_data_is_an_origin() {
    let leaving = |left| {
        let mut program = Program::new();
        program
            .transfer(ScannedWork::Upload, &[(Y, Written, NANS)])
            .map(POINTWISE, Y, Z, left)
            .download(Z, NANS)
            .blamed()
            .len()
    };
    assert_eq!([leaving(NANS), leaving(MORE_NANS)], [0, 1]);
}

#[test]
fn old_bytes_are_blamed_on_their_block_only_if_something_computes_with_them() {
    let through = |kernel| {
        let mut program = Program::new();
        program.transfer(ScannedWork::Copy, &[(X, Read, UNSCANNED), (Y, Written, NANS)]).download(Y, NANS);
        program.map(kernel, Y, Z, NANS).download(Z, NANS).blamed()
    };
    assert_eq!([through(COPY), through("multiply")], [vec![], vec!["pool allocation"]]);
}

#[test]
fn missing_data_that_is_copied_over_old_bytes_is_data() {
    let mut program = Program::new();
    program.transfer(ScannedWork::Copy, &[(X, Read, UNSCANNED), (Y, Written, MORE_NANS)]);
    program.transfer(ScannedWork::Upload, &[(X, Written, NANS)]);
    program.transfer(ScannedWork::Copy, &[(X, Read, UNSCANNED), (Y, Written, NANS)]);
    assert_eq!(program.map("multiply", Y, Z, NANS).download(Z, NANS).blamed(), NOBODY);
}

#[test]
fn a_chain_passes_through_untyped_memory_which_itself_is_never_called_nan() {
    let mut program = Program::new();
    program.map("log", X, Y, NANS).launch("partial", &[(Y, Read, UNSCANNED), (BYTES, Unknown, UNSCANNED)]);
    assert_eq!(program.download(BYTES, NANS).blamed(), NOBODY);
    assert_eq!(program.map("reduce", BYTES, Z, NANS).download(Z, NANS).blamed(), ["log"]);
}

#[test]
fn a_loss_scaler_excuses_the_gradients_but_not_the_loss() {
    let mut program = Program::new();
    program.map("loss", X, Y, NANS).map("backward", Y, Z, NANS).launch(UNSCALE, &[(Z, Updated, NANS)]);
    assert_eq!(program.map("norm", Z, HALF, NANS).download(HALF, NANS).blamed(), NOBODY);
    assert_eq!(program.download(Y, NANS).blamed(), ["loss"]);
}

#[test]
fn a_nan_in_a_parameter_does_harm_when_the_next_round_uses_it() {
    let mut program = Program::new();
    program.map("forward", X, Y, FINITE).map("backward", Y, Z, NANS);
    assert_eq!(program.launch("update", &[(Z, Read, UNSCANNED), (X, Updated, NANS)]).blamed(), NOBODY);
    assert_eq!(program.map("forward", X, Y, FINITE).blamed(), ["backward"]);
}

#[test]
fn a_buffer_that_each_replay_fills_again_does_not_outlive_its_step() {
    let mut program = Program::new();
    program.is_capturing = true;
    program.queue("log", &[], &[(X, Read, UNSCANNED), (Y, Written, FINITE)]);
    program.queue("scale", &[], &[(Y, Read, UNSCANNED), (Z, Written, FINITE)]).is_capturing = false;
    for left in [FINITE, NANS, NANS] {
        program.digest(2, [left]).digest(3, [left]);
    }
    assert_eq!(program.blamed(), NOBODY);
    let findings = program.download(Z, NANS).findings();
    assert_eq!(findings[0].label.to_string(), "put in a graph here; it happened in launch 3 of that graph");
}

#[test]
fn deciding_an_integer_is_harm_and_testing_is_not() {
    let by = |kernel, result| {
        Program::new().map("log", X, Y, NANS).map(kernel, Y, result, FINITE).download(result, FINITE).blamed()
    };
    assert_eq!([by("argmax", INDICES), by("isnan", FLAG), by("count", INDICES)], [vec!["log"], vec![], vec![]]);
}

#[test]
fn a_launch_is_not_blamed_while_the_digest_of_its_input_is_missing() {
    let mut program = Program::new();
    program.queue("unheard", &[], &[(Y, Written, NANS)]).map("innocent", Y, Z, NANS);
    assert_eq!(program.download(Z, NANS).blamed(), NOBODY);
}

#[test]
fn a_failed_assertion_follows_from_the_nan_that_it_tested() {
    let mut program = Program::new();
    program.map("softmax", X, Y, NANS).map("compare", Y, FLAG, FINITE).queue("lookup", &[], &[(FLAG, Read, UNSCANNED)]);
    let [origin, fault] = &program.fail_assertion().findings()[..] else { panic!() };
    assert_eq!((origin.subject.kernel.as_deref(), origin.count, fault.cause), (Some("softmax"), 1, Some(origin.id)));
}

#[test]
fn a_failed_assertion_has_the_range_of_the_indices_of_the_launch_that_did_not_finish() {
    let mut program = Program::new();
    let given = [(X, Read, UNSCANNED), (INDICES, Read, UNSCANNED), (Y, Written, FINITE)];
    program.launch("tokens", &[(INDICES, Written, FINITE)]).launch("finished", &given).queue("lookup", &[], &given);
    let [fault] = &program.fail_assertion().findings()[..] else { panic!() };
    assert_eq!(fault.message.to_string(), "assertion `ok` failed in kernel `lookup`");
    assert!(notes(fault).contains(&"it was given int64[64], from 100 to 611".into()), "{:?}", notes(fault));
    assert!(fault.related.iter().any(|it| it.label.to_string() == "its int64[64] was written here"));
}
