//! One finding as a SARIF result.

use super::paths::SourceRoot;
use crate::report::finish::{Finding, Place};
use crate::report::stacks::Frame;
use crate::rules::RULES;
use crate::text::Phrase;
use serde_json::{Value, json};

/// GitHub shows no more locations of a result, and refuses a file in which one has ten times as many.
const MAX_RELATED: usize = 99;
/// GitHub has such a limit for the steps of all of a result's code flows too.
const MAX_STEPS: usize = 1000;

/// SARIF takes brackets for links, and braces for placeholders.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}

pub fn message(text: &str) -> Value {
    json!({ "text": escaped(text) })
}

/// GitHub takes no empty message.
fn label_of(place: &Place, label: &Phrase) -> String {
    let label = label.to_string();
    place.labelled(if label.is_empty() { place.call } else { &label })
}

pub struct ResultWriter {
    pub root: SourceRoot,
    /// How many frames the stack of each result may have. Its code flows may have as many again.
    pub most_frames: usize,
}

impl ResultWriter {
    fn physical_location(&self, path: &str, line: Option<u32>) -> Value {
        let region = json!({ "startLine": line.unwrap_or(1).max(1) });
        json!({ "artifactLocation": self.root.artifact_location(path), "region": region })
    }

    fn location(&self, frame: &Frame) -> Value {
        let name = frame.function.clone().unwrap_or_else(|| frame.to_string());
        let mut location = json!({ "logicalLocations": [{ "fullyQualifiedName": name }] });
        if let Some(path) = &frame.file {
            location["physicalLocation"] = self.physical_location(path, frame.line);
        }
        location
    }

    /// GitHub refuses a result that has no file. Without a line of the call, this gives a caller's, or else the binary.
    fn location_with_file(&self, place: &Place) -> Value {
        let lead = place.stack.lead();
        let mut location = lead.map_or(json!({}), |frame| self.location(frame));
        if lead.is_none_or(|frame| frame.file.is_none()) {
            let caller = place.stack.callers().find_map(|frame| Some((frame.file.as_deref()?, frame.line)));
            let binary = lead.and_then(|frame| frame.module.as_deref()).filter(|name| !name.is_empty());
            let (path, line) = caller.unwrap_or((binary.unwrap_or("unknown"), None));
            location["physicalLocation"] = self.physical_location(path, line);
        }
        location
    }

    /// The way from `main` to a call, in the form that GitHub shows. It takes its steps from `room`.
    fn code_flow(&self, place: &Place, label: &str, room: &mut usize) -> Option<Value> {
        let frames = place.stack.lead_and_callers();
        let step = |(depth, frame): (usize, &Frame)| {
            let text = match &frame.function {
                _ if depth == 0 => label.into(),
                Some(function) => format!("in {}", crate::text::shorten(function)),
                None => "called from here".into(),
            };
            let physical = self.physical_location(frame.file.as_deref()?, frame.line);
            Some(json!({ "location": { "physicalLocation": physical, "message": message(&text) } }))
        };
        let mut steps: Vec<_> = frames.enumerate().filter_map(step).take(*room).collect();
        steps.reverse();
        *room -= steps.len();
        (!steps.is_empty()).then(|| json!({ "message": message(label), "threadFlows": [{ "locations": steps }] }))
    }

    /// `cause` is the position of the result that this one follows from.
    pub fn result(&self, finding: &Finding, cause: Option<usize>) -> Value {
        let related = finding.related.iter().take(MAX_RELATED).map(|it| (&it.place, label_of(&it.place, &it.label)));
        let related: Vec<_> = related.collect();
        let locations = (1..).zip(&related).map(|(id, (place, label))| {
            let mut location = self.location_with_file(place);
            (location["id"], location["message"]) = (id.into(), message(label));
            location
        });
        // GitHub shows a related location only where the message links to it.
        let links = (1..).zip(&related).map(|(id, (_, label))| format!("[{}]({id})", escaped(label)));
        let lines = [finding.message.to_string()]
            .into_iter()
            .chain(finding.place.context())
            .chain(finding.notes.iter().map(|note| note.text.clone()));
        let text = lines.map(|line| escaped(&line)).chain(links).collect::<Vec<_>>().join("\n");

        let (own, mut room) =
            ((&finding.place, label_of(&finding.place, &finding.label)), self.most_frames.min(MAX_STEPS));
        let flows =
            [&own].into_iter().chain(&related).filter_map(|(place, label)| self.code_flow(place, label, &mut room));
        let stack = &finding.place.stack;
        let frames = if stack.frames().len() <= self.most_frames { stack.frames() } else { stack.outwards_from_user() };
        let frames = frames.iter().take(self.most_frames).map(|frame| json!({ "location": self.location(frame) }));
        let mut result = json!({
            "ruleId": finding.rule,
            "ruleIndex": RULES.iter().position(|rule| rule.id == finding.rule),
            "level": finding.severity,
            "message": { "text": text },
            "locations": [self.location_with_file(&finding.place)],
            "relatedLocations": locations.collect::<Vec<_>>(),
            "codeFlows": flows.collect::<Vec<_>>(),
            "stacks": [{ "frames": frames.collect::<Vec<_>>() }],
            "occurrenceCount": finding.count,
        });
        if let Some(cause) = cause {
            result["properties"] = json!({ "consequenceOf": cause });
        }
        result
    }
}
