//! Answers the Python package. Each answer covers all that the program did before it asked.
//!
//! A question and its answer are one JSON object each, on a connection to the session's socket. Both ends come from one
//! wheel, so the format may change freely.

use crate::analysis::Analysis;
use crate::event::ProcessId;
use crate::event::batch::Barrier;
use crate::report::{Policy, answers};
use crate::rules::{self, Finding, FindingId, Severity};
use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Deserialize)]
#[serde(tag = "about", rename_all = "lowercase")]
enum Topic {
    /// The ids of the rules.
    Rules,
    /// All findings so far.
    Findings,
    /// Takes the findings of the asker's test. An asker that `can_wait` is first told which contexts are still at work,
    /// so that it can wait for them and ask again.
    Test { id: String, can_wait: bool },
    /// Takes the findings that no test has taken, and says what went unchecked.
    Session,
}

pub struct Question {
    topic: Topic,
    /// The process that asks, or `None` if that has neither called CUDA nor run a test.
    asker: Option<ProcessId>,
    reply: Box<dyn Write + Send>,
}

impl Question {
    pub fn parse(text: &[u8], asker: Option<ProcessId>, reply: Box<dyn Write + Send>) -> serde_json::Result<Self> {
        Ok(Self { topic: serde_json::from_slice(text)?, asker, reply })
    }

    fn answer(mut self, answer: &Value) {
        // The asker may have been interrupted.
        let _ = self.reply.write_all(answer.to_string().as_bytes());
    }
}

/// The findings that pytest has taken, to show them as its own failures.
#[derive(Clone, Default)]
pub struct Taken(Arc<Mutex<FxHashSet<FindingId>>>);

impl Taken {
    pub fn ids(&self) -> MutexGuard<'_, FxHashSet<FindingId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A question whose findings are chosen, and lack only their symbols.
struct Pending {
    number: u64,
    question: Question,
    findings: FxHashSet<FindingId>,
}

/// Answers questions on the thread that has the model. Each question is followed by one [`Barrier`] of each kind.
pub struct Answerer<'a> {
    policy: &'a Policy,
    questions: Receiver<Question>,
    taken: Taken,
    pending: VecDeque<Pending>,
    /// How many barriers of each kind have come.
    record_barriers: u64,
    symbol_barriers: u64,
}

impl<'a> Answerer<'a> {
    pub fn new(policy: &'a Policy, taken: Taken) -> (Sender<Question>, Self) {
        let (sender, questions) = crossbeam_channel::unbounded();
        (sender, Self { policy, questions, taken, pending: VecDeque::new(), record_barriers: 0, symbol_barriers: 0 })
    }

    pub fn pass(&mut self, barrier: Barrier, analysis: &mut Analysis) {
        match barrier {
            Barrier::Records => {
                self.record_barriers += 1;
                if let Ok(question) = self.questions.try_recv() {
                    self.begin(question, analysis);
                }
            }
            Barrier::Symbols => self.symbol_barriers += 1,
        }
        while let Some(due) = self.pending.pop_front_if(|pending| pending.number <= self.symbol_barriers) {
            self.finish(due.question, &due.findings, analysis);
        }
    }

    /// Reading a framework's symbols takes seconds, so only an answer with findings waits for them.
    fn begin(&mut self, question: Question, analysis: &mut Analysis) {
        if let (Topic::Test { can_wait: true, .. }, Some(asker)) = (&question.topic, question.asker) {
            let busy = analysis.contexts_to_wait_for(asker);
            if !busy.is_empty() {
                return question.answer(&json!({ "busy_contexts": busy }));
            }
        }
        analysis.mismatches();
        let findings = self.choose(&question, analysis);
        if findings.is_empty() {
            self.finish(question, &findings, analysis);
        } else {
            self.pending.push_back(Pending { number: self.record_barriers, question, findings });
        }
    }

    fn choose(&self, question: &Question, analysis: &Analysis) -> FxHashSet<FindingId> {
        let (catalog, taken) = (&analysis.model().catalog, self.taken.ids());
        let is_untaken = |finding: &Finding| finding.severity != Severity::Note && !taken.contains(&finding.id);
        let is_wanted = |finding: &&Finding| match &question.topic {
            Topic::Rules => false,
            Topic::Findings => true,
            Topic::Session => is_untaken(finding),
            Topic::Test { id, .. } => {
                is_untaken(finding)
                    && finding
                        .test(catalog)
                        .is_some_and(|test| Some(test.runner) == question.asker && test.phase.test == *id)
            }
        };
        analysis.findings().iter().filter(is_wanted).map(|finding| finding.id).collect()
    }

    fn finish(&self, question: Question, chosen: &FxHashSet<FindingId>, analysis: &mut Analysis) {
        let policy = self.policy;
        let answer = match question.topic {
            Topic::Rules => json!({ "rules": Vec::from_iter(rules::RULES.iter().map(|rule| rule.id)) }),
            Topic::Findings => {
                json!({ "findings": analysis.results_so_far(|run| answers::findings(run, chosen, policy)) })
            }
            Topic::Test { .. } => {
                let failures =
                    (!chosen.is_empty()).then(|| analysis.results_so_far(|run| answers::failures(run, chosen, policy)));
                let fault = question.asker.and_then(|asker| analysis.lasting_fault(asker));
                json!({ "failures": failures.unwrap_or_default(), "fault": fault.map(answers::fault) })
            }
            Topic::Session => analysis.results_so_far(|run| {
                json!({ "unchecked": answers::unchecked(run), "failures": answers::failures(run, chosen, policy) })
            }),
        };
        if matches!(question.topic, Topic::Test { .. } | Topic::Session) {
            self.taken.ids().extend(chosen);
        }
        question.answer(&answer);
    }
}
