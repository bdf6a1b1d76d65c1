//! Names source files as code hosts do: from the root of the repository.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const ROOT_ID: &str = "%SRCROOT%";

pub struct SourceRoot {
    root: Option<PathBuf>,
    artifacts: RefCell<FxHashMap<String, Value>>,
}

/// A submodule's `.git` is a file that points into `modules`, and its files belong to the repository around it.
fn is_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.is_dir() || fs::read_to_string(git).is_ok_and(|link| !link.contains("/modules/"))
}

/// Takes out each `..`, without a look at the file system.
fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part != Component::ParentDir || !plain.pop() {
            plain.push(part);
        }
        plain
    })
}

fn uri(path: &str) -> String {
    match path.as_bytes() {
        [b'/', ..] => format!("file://{}", utf8_percent_encode(path, ESCAPED)),
        [drive, b':', b'/', ..] => {
            format!("file:///{}:{}", char::from(*drive), utf8_percent_encode(&path[2..], ESCAPED))
        }
        _ => utf8_percent_encode(path, ESCAPED).to_string(),
    }
}

fn uri_of(path: &Path) -> String {
    uri(&path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
}

impl SourceRoot {
    /// The repository around the current directory. Without git, GitHub's checkout has no `.git` and is its workspace.
    pub fn find() -> Self {
        let root = env::current_dir().ok().and_then(|here| {
            let workspace = env::var_os("GITHUB_WORKSPACE");
            let is_workspace = |folder: &&Path| workspace.as_ref().is_some_and(|it| Path::new(it) == *folder);
            let root = here.ancestors().find(|folder| is_repository(folder)).or(here.ancestors().find(is_workspace));
            root.or(here.parent().map(|_| here.as_path())).map(Path::to_owned)
        });
        Self { root, artifacts: RefCell::default() }
    }

    /// A run's `originalUriBaseIds`.
    pub fn base_ids(&self) -> Value {
        let base = |root: &PathBuf| json!({ ROOT_ID: { "uri": format!("{}/", uri_of(root).trim_end_matches('/')) } });
        self.root.as_ref().map_or(json!({}), base)
    }

    pub fn artifact_location(&self, file: &str) -> Value {
        let locate = || match self.relative(file.as_ref()) {
            Some(path) => json!({ "uri": uri_of(&path), "uriBaseId": ROOT_ID }),
            None => json!({ "uri": uri(file) }),
        };
        self.artifacts.borrow_mut().entry(file.into()).or_insert_with(locate).clone()
    }

    /// GitHub shows no alert in a file that is named through a symlink. A trace's files need not exist here, though.
    fn relative(&self, file: &Path) -> Option<PathBuf> {
        let root = self.root.as_ref()?;
        let resolved = || Some(file.canonicalize().ok()?.strip_prefix(root.canonicalize().ok()?).ok()?.to_owned());
        resolved().or_else(|| Some(normalized(file).strip_prefix(root).ok()?.to_owned()))
    }
}
