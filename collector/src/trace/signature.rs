//! Keeps old traces readable as the table of calls grows: a file names the calls and fields that it holds.

use crate::event::{Detail, Event};
use cutrace_wire::api::{Api, Field};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// The number by which the file's events refer to this call.
    pub id: u16,
    pub symbol: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The name of each list, and of the fields of its elements.
    pub lists: Vec<(String, Vec<String>)>,
}

fn names(fields: &[Field]) -> Vec<String> {
    fields.iter().map(|field| field.name.into()).collect()
}

/// Puts `values`, which follow `stored`, in the order of `wanted`. A field that the file lacks is 0.
fn rearrange<'a>(values: &'a [u64], stored: &'a [String], wanted: &'a [Field]) -> impl Iterator<Item = u64> + 'a {
    let value = |field: &Field| values.get(stored.iter().position(|name| name == field.name)?).copied();
    wanted.iter().map(move |field| value(field).unwrap_or(0))
}

impl Signature {
    pub fn of(api: &Api) -> Self {
        let (inputs, outputs) = api.fields.split_at(api.inputs);
        let lists = api.lists.iter().map(|list| (api.fields[list.pointer].name.into(), names(list.element))).collect();
        Self { id: api.id.0, symbol: api.symbol.into(), inputs: names(inputs), outputs: names(outputs), lists }
    }

    /// Rewrites a stored call in the terms of this build's `api`.
    pub fn translate(&self, api: &Api, event: &mut Event) {
        let (inputs, outputs) = api.fields.split_at(api.inputs);
        match event {
            Event::Enter(enter) => {
                (enter.api, enter.inputs) = (api.id, rearrange(&enter.inputs, &self.inputs, inputs).collect());
            }
            Event::Exit(exit) => {
                (exit.api, exit.outputs) = (api.id, rearrange(&exit.outputs, &self.outputs, outputs).collect());
                exit.details.retain_mut(|detail| self.translate_detail(api, detail).is_some());
            }
            _ => {}
        }
    }

    fn translate_detail(&self, api: &Api, detail: &mut Detail) -> Option<()> {
        match detail {
            Detail::Text(index, _) => {
                let name = self.inputs.get(usize::from(*index))?;
                *index = api.fields.iter().position(|field| field.name == name)? as u8;
            }
            Detail::List(index, words) => {
                let (name, stored) = self.lists.get(usize::from(*index)).filter(|(_, stored)| !stored.is_empty())?;
                let at = api.lists.iter().position(|list| api.fields[list.pointer].name == name)?;
                let elements = words.chunks_exact(stored.len());
                *words = elements.flat_map(|element| rearrange(element, stored, api.lists[at].element)).collect();
                *index = at as u8;
            }
            _ => {}
        }
        Some(())
    }
}
