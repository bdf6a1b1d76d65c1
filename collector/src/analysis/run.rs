//! Runs one run's events through the model and the rules.

use super::job::{Job, add_absent_ranks, add_mismatches};
use super::kept::SavedResults;
use super::process_state::ProcessState;
use super::results::{Results, compare_ranks};
use super::totals::Totals;
use crate::event::batch::Probe;
use crate::event::rundown::State;
use crate::event::{Catalog, Ending, Event, ProcessId, Time};
use crate::model::{CallSite, Change, Model, Observer, Outcome, ProcessView};
use crate::rules::{self, Checker, FindingId, Findings, Severity};
use cutrace_wire::message::Message;
use cutrace_wire::test_phase::TestPhase;
use std::collections::BTreeSet;
use std::mem::take;

struct Observers {
    checker: Checker,
    totals: Totals,
    job: Job,
}

impl Observer for Observers {
    fn observe(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        self.totals.follow_change(time, change, view);
        self.job.follow(time, change, view, self.totals.was_interrupted);
        self.checker.observe(time, change, view);
    }

    fn kept_sites(&self) -> Vec<CallSite> {
        let findings = self.checker.findings.all().iter();
        let sites = findings.flat_map(|finding| finding.related_sites().chain([finding.site]));
        sites.chain(self.totals.interrupted.iter().map(|(site, _)| *site)).collect()
    }
}

/// A fault that has ruined a process's context.
pub struct LastingFault<'a> {
    /// The test that made the likeliest launch.
    pub test: Option<&'a TestPhase>,
    pub failed_calls: u64,
}

pub struct Analysis {
    model: Model,
    observers: Observers,
    /// The live run's results, if the events begin with a rundown because `--keep` has dropped the start.
    saved: Option<SavedResults>,
    options: rules::Options,
}

impl Analysis {
    /// An analysis of a run that is a whole job by itself.
    pub fn new(options: rules::Options) -> Self {
        Self::in_job(options, Job::default())
    }

    pub(super) fn in_job(options: rules::Options, job: Job) -> Self {
        let observers = Observers { checker: rules::checker(options), totals: Totals::default(), job };
        Self { model: Model::default(), observers, saved: None, options }
    }

    #[inline]
    pub fn apply(&mut self, time: Time, event: &Event) {
        self.observers.totals.follow_event(time, event);
        self.model.apply(time, event, &mut self.observers);
        match event {
            Event::Stalled { process, .. } => self.add_absent_ranks(*process, time),
            &Event::Message(thread, Message::TestPhaseEnded { has_failed }) => {
                let view = self.model.catalog.thread(thread).and_then(|thread| self.model.view(thread.process));
                view.into_iter().for_each(|view| self.observers.checker.end_test_phase(time, has_failed, view));
            }
            Event::RundownBegins if self.model.is_restoring() => self.saved = Some(SavedResults::new(time)),
            _ if let Some(saved) = &mut self.saved => saved.follow(event, self.model.is_restoring()),
            _ => {}
        }
    }

    /// Adds the ranks that it waits for to the hang that `process` has just been found in.
    fn add_absent_ranks(&mut self, process: ProcessId, now: Time) {
        let Observers { checker, totals, job } = &mut self.observers;
        let found_at = self.model.catalog.session.start_unix_ns.saturating_add(now);
        let locate =
            |run, other| (run == job.run).then(|| totals.whereabouts(other, self.model.calls_in_progress(other)));
        for hang in
            checker.findings.all_mut().iter_mut().filter(|it| it.latest == now && it.processes.contains(&process))
        {
            add_absent_ranks(job, hang, job.run, found_at, locate);
        }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The findings so far, in the order in which they were found.
    pub fn findings(&self) -> &[rules::Finding] {
        self.observers.checker.findings.all()
    }

    /// The contexts with unfinished work. There are none after a fault, nor during a capture, which a wait would break.
    pub fn contexts_to_wait_for(&self, process: ProcessId) -> BTreeSet<u64> {
        let device = self.model.view(process).map(|view| &view.process.device);
        let device = device.filter(|device| !device.has_faulted && !device.captures.is_any_active());
        device.into_iter().flat_map(|device| device.order.busy_contexts()).filter(|context| *context != 0).collect()
    }

    pub fn lasting_fault(&self, process: ProcessId) -> Option<LastingFault<'_>> {
        let catalog = self.model.view(process).filter(|view| view.process.has_faulted())?.catalog;
        let is_fault = |it: &&rules::Finding| it.rule.id == rules::KERNEL_FAULT.id && it.processes.contains(&process);
        let site = self.findings().iter().rfind(is_fault).map(|finding| finding.site);
        Some(LastingFault {
            test: site.and_then(|site| catalog.test_at(site.thread, site.time)).map(|test| test.phase),
            failed_calls: self.observers.totals.activity.get(&process)?.calls_failed_by_fault,
        })
    }

    pub fn states(&self, probes: &[Probe]) -> Vec<ProcessState> {
        probes.iter().filter_map(|probe| ProcessState::of(probe, &self.model)).collect()
    }

    /// The states that begin a segment under `--keep`, most important first: whether a comparison with other traces
    /// would need the dropped collectives, what is alive, and how the other processes have ended.
    pub fn rundown(&self) -> impl Iterator<Item = (ProcessId, State)> {
        let endings =
            self.observers.totals.endings.iter().rev().map(|&(process, ending)| (process, State::Ended(ending)));
        let job = &self.observers.job;
        let uncompared = job.latest_process.filter(|_| !job.uncompared().is_empty());
        let uncompared = uncompared.map(|process| (process, State::UncomparedCollectives));
        uncompared.into_iter().chain(self.model.rundown()).chain(endings)
    }

    /// The errors that a comparison of the ranks has shown so far.
    pub fn mismatches(&mut self) -> Vec<FindingId> {
        let Observers { checker, job, .. } = &mut self.observers;
        add_mismatches(job, &mut [&mut checker.findings]);
        let findings = checker.findings.all().iter().filter(|finding| finding.severity == Severity::Error);
        findings.filter(|finding| finding.rule.id == rules::COLLECTIVE_MISMATCH.id).map(|finding| finding.id).collect()
    }

    /// The communicators that have a mismatch.
    pub fn mismatched(&self) -> Vec<u64> {
        self.observers.job.mismatched().collect()
    }

    /// Lends `read` the results of a run that goes on. The findings are a copy, which it may change. The rest is moved
    /// out of the analysis and back.
    pub fn results_so_far<T>(&mut self, read: impl FnOnce(&mut Results) -> T) -> T {
        self.mismatches();
        let findings = self.observers.checker.findings.clone();
        let mut lent = self.take_results(findings);
        // Ranks that are not here yet may still come.
        lent.uncompared = self.observers.job.uncompared();
        lent.uncompared.retain(|_, matters| *matters);
        let value = read(&mut lent);
        (self.model.catalog, self.model.ranges, self.observers.totals) = (lent.catalog, lent.ranges, lent.totals);
        value
    }

    fn take_results(&mut self, findings: Findings) -> Results {
        let (catalog, ranges) = (take(&mut self.model.catalog), take(&mut self.model.ranges));
        let mut totals = take(&mut self.observers.totals);
        let was_interrupted = totals.was_interrupted;
        totals.interrupted.retain(|&(site, outcome)| was_interrupted || was_cut_off(site, outcome, &catalog));
        Results { catalog, ranges, findings, totals, incomplete: None, kept: None, uncompared: Default::default() }
    }

    /// Ends the processes that are still running.
    pub fn end(&mut self) {
        self.model.finish(self.observers.totals.duration, &mut self.observers);
    }

    pub fn finish(self) -> Results {
        let (mut results, job) = self.finish_run();
        compare_ranks(&job, std::slice::from_mut(&mut results));
        results
    }

    /// Leaves the ranks to be compared when the job's other runs are known.
    pub(super) fn finish_run(mut self) -> (Results, Job) {
        self.end();
        let findings = take(&mut self.observers.checker.findings);
        let (mut results, mut job) = (self.take_results(findings), self.observers.job);
        if let Some(saved) = self.saved {
            job.reported.extend(saved.summary.iter().flat_map(|summary| &summary.mismatched));
            saved.restore(&mut results, self.options);
        }
        (results, job)
    }
}

/// A background thread that waits at a successful exit is idle. A main thread that does was given up on.
fn was_cut_off(site: CallSite, outcome: Outcome, catalog: &Catalog) -> bool {
    let (pid, tid) = catalog.pid_and_tid(site.thread);
    match outcome {
        Outcome::Interrupted(Ending::Killed(_) | Ending::Vanished) => true,
        Outcome::Interrupted(Ending::Exited(code)) => code != 0 || tid == pid,
        _ => false,
    }
}
