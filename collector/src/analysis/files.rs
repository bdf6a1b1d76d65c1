//! Reads trace files, to check them or to replay them for an observer.

use super::job::Job;
use super::progress;
use super::results::{Results, compare_ranks};
use super::run::Analysis;
use crate::event::{Event, Time};
use crate::model::{Model, Observer};
use crate::rules;
use crate::trace::Reader;
use anyhow::{Context, Result};
use cutrace_wire::message::Message;
use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

fn open(path: &Path, task: Option<&'static str>) -> Result<Reader<impl Read + use<>>> {
    let file = File::open(path).and_then(|file| progress::watch(file, task));
    file.map_err(Into::into).and_then(Reader::new).with_context(|| format!("cannot read {}", path.display()))
}

pub fn analyze_file(path: &Path, options: rules::Options) -> Result<Results> {
    Ok(analyze_job(&[path], options)?.remove(0))
}

/// The results of each trace, with the ranks in all of them compared.
pub fn analyze_job(paths: &[impl AsRef<Path>], options: rules::Options) -> Result<Vec<Results>> {
    let (mut runs, mut job) = (Vec::new(), Job::default());
    (job.has_several_runs, job.is_from_files) = (paths.len() > 1, true);
    for path in paths.iter().map(AsRef::as_ref) {
        job.run = runs.len();
        let mut analysis = Analysis::in_job(options, job);
        let incomplete = open(path, Some("checking"))?.for_each(|time, event| {
            analysis.apply(time, event);
            ControlFlow::Continue(())
        });
        let results;
        (results, job) = analysis.finish_run();
        runs.push(Results { incomplete: incomplete.map(|why| format!("{}: {why}", path.display())), ..results });
    }
    compare_ranks(&job, &mut runs);
    Ok(runs)
}

/// Replays a trace file for `observer` until it `has_enough`. Processes that are still running then end as untraced.
/// With a `task`, a terminal shows its progress.
pub fn replay<O: Observer>(
    path: &Path,
    task: Option<&'static str>,
    observer: &mut O,
    has_enough: fn(&O) -> bool,
) -> Result<()> {
    replay_with_events(path, task, observer, has_enough, |_, _, _| {})
}

/// Like [`replay`], and `on_event` also gets each event as it is in the file.
pub fn replay_with_events<O: Observer>(
    path: &Path,
    task: Option<&'static str>,
    observer: &mut O,
    has_enough: fn(&O) -> bool,
    on_event: impl Fn(&mut O, Time, &Event),
) -> Result<()> {
    let (mut model, mut latest) = (Model::default(), 0);
    open(path, task)?.for_each(|time, event| {
        latest = time.max(latest);
        // These have the time of their thread's last call, but the shim's own thread reads most of them and makes none.
        let is_from_device =
            matches!(event, Event::Message(_, Message::Digested(..) | Message::BadAccess(_) | Message::Race(_)));
        let time = if is_from_device { latest } else { time };
        on_event(observer, time, event);
        model.apply(time, event, observer);
        if has_enough(observer) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    model.finish(latest, observer);
    Ok(())
}
