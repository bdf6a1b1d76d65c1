//! Flattens a call's arguments into fields, and places each by the target's calling convention.

use crate::parse::{Item, Structs};

/// How many more words are forwarded for a call whose arguments end in `...`.
const WORDS_IN_REST: usize = 4;

pub struct Field {
    pub name: String,
    pub role: String,
    /// A Rust expression of type `api::Source`.
    pub source: String,
    pub output: bool,
    pub only_if: Option<(String, u32)>,
}

pub struct List {
    pub name: String,
    pub count: String,
    pub stride: usize,
    pub element: Vec<Field>,
}

#[derive(Default)]
pub struct Layout {
    pub fields: Vec<Field>,
    pub lists: Vec<List>,
    pub stack_words: usize,
    /// How many registers the arguments so far have taken.
    registers: usize,
}

/// How the target passes integers, pointers and structs of those.
struct Convention {
    registers: usize,
    /// A struct with more bytes is copied, and passed as a pointer to the copy.
    largest_by_value: usize,
    /// An argument may take a register after an earlier one has gone to the stack.
    fills_spare_registers: bool,
}

impl Convention {
    fn of_target() -> Self {
        if std::env::var_os("CARGO_CFG_WINDOWS").is_some() {
            Self { registers: 4, largest_by_value: 8, fills_spare_registers: false }
        } else if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "aarch64") {
            Self { registers: 8, largest_by_value: 16, fills_spare_registers: false }
        } else {
            Self { registers: 6, largest_by_value: usize::MAX, fills_spare_registers: true }
        }
    }
}

#[derive(Clone, Copy)]
enum Place {
    /// A byte offset into the argument words.
    Argument(usize),
    Behind {
        word: usize,
        offset: usize,
    },
}

impl Place {
    fn plus(self, bytes: usize) -> Self {
        match self {
            Self::Argument(offset) => Self::Argument(offset + bytes),
            Self::Behind { word, offset } => Self::Behind { word, offset: offset + bytes },
        }
    }

    fn source(self) -> String {
        match self {
            Self::Argument(offset) => format!("Source::Argument {{ word: {}, shift: {} }}", offset / 8, offset % 8 * 8),
            Self::Behind { word, offset } => format!("Source::Behind {{ word: {word}, offset: {offset} }}"),
        }
    }

    /// The source of a digest. Its member is the whole of its struct, so the offset does not matter.
    fn digest(self) -> String {
        match self {
            Self::Argument(offset) => format!("Source::Digest {{ word: {}, is_behind: false }}", offset / 8),
            Self::Behind { word, .. } => format!("Source::Digest {{ word: {word}, is_behind: true }}"),
        }
    }
}

impl Layout {
    pub fn of(arguments: &[Item], structs: &Structs) -> Self {
        let mut layout = Self::default();
        for item in arguments {
            layout.argument(item, structs);
        }
        layout.fields.sort_by_key(|field| field.output);
        layout
    }

    /// Claims the argument words for a value of `size` bytes, and returns the first.
    fn claim(&mut self, size: usize) -> usize {
        let (words, Convention { registers, fills_spare_registers, .. }) = (size.div_ceil(8), Convention::of_target());
        if words <= 2 && self.registers + words <= registers && (fills_spare_registers || self.stack_words == 0) {
            self.registers += words;
            self.registers - words
        } else {
            self.stack_words += words;
            registers + self.stack_words - words
        }
    }

    fn argument(&mut self, item: &Item, structs: &Structs) {
        let place = match item {
            Item::Implied { name, role, value } => {
                let (source, output) = match value.as_str() {
                    "range" => ("Source::Range".into(), true),
                    "active" => ("Source::PrimaryActive".into(), true),
                    "pageable" => ("Source::ReadsPageable".into(), true),
                    number => (format!("Source::Constant({number})"), false),
                };
                self.fields.push(Field { name: name.clone(), role: role.clone(), source, output, only_if: None });
                return;
            }
            Item::Rest => {
                for _ in 0..WORDS_IN_REST {
                    self.claim(8);
                }
                return;
            }
            Item::ByValue(name) if structs[name].size > Convention::of_target().largest_by_value => {
                Place::Behind { word: self.claim(8), offset: 0 }
            }
            Item::ByValue(name) => Place::Argument(8 * self.claim(structs[name].size)),
            Item::ByPointer(_) => Place::Behind { word: self.claim(8), offset: 0 },
            Item::Scalar { name, role, output: true } => {
                let word = self.claim(8);
                if role.starts_with("Alloc(") {
                    let slot = Item::Scalar { name: format!("&{name}"), role: "ResultSlot".into(), output: false };
                    self.place(&slot, Place::Argument(8 * word), None, structs);
                }
                Place::Behind { word, offset: 0 }
            }
            Item::Scalar { name, role, .. } if role.starts_with("Scalar(") => {
                let word = self.claim(8);
                self.place(item, Place::Argument(8 * word), None, structs);
                let source = format!("Source::Scalar {{ word: {word}, reads_value: {} }}", role != "Scalar(Unread)");
                let (name, role) = (format!("*{name}"), "ScalarFacts".into());
                self.fields.push(Field { name, role, source, output: false, only_if: None });
                return;
            }
            Item::Scalar { .. } | Item::List { .. } | Item::Ignored => Place::Argument(8 * self.claim(8)),
        };
        self.place(item, place, None, structs);
    }

    fn place(&mut self, item: &Item, place: Place, only_if: Option<&(String, u32)>, structs: &Structs) {
        let field = |name: &str, role: &str, output| Field {
            name: name.into(),
            role: role.into(),
            source: if role == "Digest" { place.digest() } else { place.source() },
            output,
            only_if: only_if.cloned(),
        };
        match item {
            Item::Scalar { name, role, output } => self.fields.push(field(name, role, *output)),
            Item::ByValue(name) | Item::ByPointer(name) => {
                for member in &structs[name].members {
                    self.place(&member.item, place.plus(member.offset), member.only_if.as_ref().or(only_if), structs);
                }
            }
            Item::List { name, element, count } => {
                self.fields.push(field(name, "Array", false));
                let (stride, item) = match structs.get(element) {
                    Some(found) => (found.size, Item::ByPointer(element.clone())),
                    None => (8, Item::Scalar { name: name.clone(), role: element.clone(), output: false }),
                };
                let mut inner = Self::default();
                inner.place(&item, Place::Behind { word: 0, offset: 0 }, None, structs);
                self.lists.push(List { name: name.clone(), count: count.clone(), stride, element: inner.fields });
            }
            Item::Ignored | Item::Implied { .. } | Item::Rest => {}
        }
    }
}
