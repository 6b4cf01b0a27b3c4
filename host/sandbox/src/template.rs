//! What a templater is asked and what it answers, free of any contract version.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::EntryKind;

/// Not `Debug`: values and secrets must not reach a log.
#[derive(Clone, Serialize)]
pub struct RenderRequest {
    pub app: String,
    pub namespace: String,
    pub action: Action,
    /// The revision being made, counted from 1.
    pub revision: u32,
    /// The time to render with, which is an earlier render's while the input is the same.
    pub now: SystemTime,
    /// Whether the output is going to be planned, and not just printed.
    pub deploying: bool,
    /// Such as `v1.34.3`.
    pub kube_version: Option<String>,
    /// Each served version (`apps/v1`) and kind (`apps/v1/Deployment`).
    pub apis: Vec<String>,
    pub inputs: Vec<Input>,
    /// What each of the app's sources stood for, such as `main@sha1:...`.
    pub revisions: Vec<String>,
    /// The manifests of the step before.
    pub previous: Option<Vec<TextFile>>,
    pub values: Vec<ValueLayer>,
    /// Keys and values in the order given; a key may repeat.
    pub options: Vec<(String, String)>,
    /// Names and contents. Fill it only for a plugin that is granted them.
    pub secrets: Vec<(String, Vec<u8>)>,
}

impl RenderRequest {
    /// A first install, now, with no cluster and no input.
    pub fn new(app: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            app: app.into(),
            namespace: namespace.into(),
            action: Action::Install,
            revision: 1,
            now: SystemTime::now(),
            deploying: false,
            kube_version: None,
            apis: Vec::new(),
            inputs: Vec::new(),
            revisions: Vec::new(),
            previous: None,
            values: Vec::new(),
            options: Vec::new(),
            secrets: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Install,
    Upgrade,
}

/// One `-f` argument.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Input {
    /// Its path for the [`TemplaterHost`](crate::TemplaterHost).
    pub path: String,
    /// What the user calls it. Files in results and errors are named after this.
    pub name: String,
    pub kind: EntryKind,
}

/// Text, and the name of the file that it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextFile {
    pub name: String,
    pub text: String,
}

/// One source of values, unparsed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum ValueLayer {
    File(TextFile),
    Set(String),
    SetString(String),
    SetJson(String),
    SetFile { key: String, data: Vec<u8> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rendered {
    pub output: Output,
    /// To show after a deploy.
    pub notes: Option<String>,
    /// What the templater says about its input: `chart`, `values` and `allValues`.
    pub about: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    Manifests(Vec<TextFile>),
    /// Changes to the tree that later steps see.
    Tree(Vec<FileChange>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// As the plugin gave it: check it like any path that a plugin reads.
    pub path: String,
    /// `None` removes the file.
    pub data: Option<Vec<u8>>,
}
