//! `cutrace status`: finds the user's live collectors, and asks each what its run is doing.

use super::failure::say_failure;
use super::output_check::OutputCheck;
use super::outputs;
use crate::os::{processes, status_socket};
use crate::report::say;
use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use std::path::Path;

fn has_process(run: &Value, pid: u32) -> bool {
    let traced = run["processes"].as_array().into_iter().flatten().map(|process| &process["pid"]);
    traced.chain([&run["collector_pid"], &run["program_pid"]]).any(|known| *known == pid)
}

/// Returns `None` if the process is not a live collector of this user.
fn ask(collector: u32) -> Result<Option<Value>> {
    let answer = status_socket::ask(collector).with_context(|| format!("cutrace {collector} does not answer"))?;
    answer
        .map(|answer| serde_json::from_slice(&answer))
        .transpose()
        .with_context(|| format!("cutrace {collector} broke off"))
}

/// Shows the runs that have any of `pids`, or with none, all runs of this user.
pub fn status(pids: &[u32], json: Option<&Path>) -> Result<u32> {
    json.map(|path| OutputCheck::default().add(path)).transpose()?;
    for &pid in pids {
        match processes::is_own(pid) {
            None => bail!("there is no process {pid}; `cutrace report` reads the trace of a run that has ended"),
            Some(false) => bail!("process {pid} belongs to another user"),
            Some(true) => {}
        }
    }
    let is_found = |runs: &[Value], pid: &u32| runs.iter().any(|run| has_process(run, *pid));
    let (mut runs, mut failures) = (Vec::new(), Vec::new());
    let others = processes::own()?.into_iter().filter(|pid| !pids.contains(pid));
    for collector in pids.iter().copied().chain(others) {
        if !pids.is_empty() && pids.iter().all(|pid| is_found(&runs, pid)) {
            break;
        }
        match ask(collector) {
            Ok(run) => runs.extend(run.filter(|run| pids.is_empty() || pids.iter().any(|pid| has_process(run, *pid)))),
            Err(error) => failures.push(error),
        }
    }
    if let Some(pid) = pids.iter().find(|pid| !is_found(&runs, pid)) {
        return Err(match failures.pop() {
            Some(failure) => failure.context(format!("cannot find the run of process {pid}")),
            None => anyhow!("process {pid} is not traced, or has not called CUDA yet"),
        });
    }
    if pids.is_empty() {
        failures.iter().for_each(say_failure);
        if runs.is_empty() && failures.is_empty() {
            say("no run of yours is live");
        }
    }
    let texts: Vec<_> = runs.iter_mut().filter_map(|run| run.as_object_mut()?.remove("text")).collect();
    json.map(|path| outputs::write_json(&json!({ "version": 1, "runs": runs }), path)).transpose()?;
    let text: String = texts.iter().filter_map(Value::as_str).collect();
    Ok(outputs::print_beside(&text, json).map(|()| 0)?)
}
