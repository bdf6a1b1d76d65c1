//! Text in which the names of kernels stay apart from the words, so that a terminal can shorten them.

use serde::{Serialize, Serializer};
use std::fmt;
use std::ops::Add;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Phrase {
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Words(String),
    /// It is shown as ``kernel `name` ``.
    Kernel(String),
    /// A kernel that is only mentioned, such as one of a graph's. It is shown as `` `name` ``.
    Mention(String),
}

impl Phrase {
    /// ``kernel `name` ``, or `a kernel` if the name is not known.
    pub fn kernel(name: String) -> Self {
        if name.is_empty() { "a kernel".into() } else { Part::Kernel(name).into() }
    }

    pub fn join(phrases: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        phrases.into_iter().reduce(|all, next| all + separator + next).unwrap_or_default()
    }

    pub fn first_kernel(&self) -> Option<String> {
        self.parts.iter().find_map(|part| if let Part::Kernel(name) = part { Some(name.clone()) } else { None })
    }

    /// The text, with each kernel's name as `show_name` gives it.
    pub fn with_names(&self, show_name: impl Fn(&str) -> String) -> String {
        let show = |part: &Part| match part {
            Part::Words(words) => words.clone(),
            Part::Kernel(name) => format!("kernel `{}`", show_name(name)),
            Part::Mention(name) => format!("`{}`", show_name(name)),
        };
        self.parts.iter().map(show).collect()
    }
}

impl From<Part> for Phrase {
    fn from(part: Part) -> Self {
        Self { parts: vec![part] }
    }
}

impl From<String> for Phrase {
    fn from(words: String) -> Self {
        Part::Words(words).into()
    }
}

impl From<&str> for Phrase {
    fn from(words: &str) -> Self {
        words.to_owned().into()
    }
}

impl<T: Into<Self>> Add<T> for Phrase {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.parts.extend(more.into().parts);
        self
    }
}

impl fmt::Display for Phrase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.with_names(str::to_owned))
    }
}

impl Serialize for Phrase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
