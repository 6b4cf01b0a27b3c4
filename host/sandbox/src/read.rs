//! What a reader is asked, free of any contract version.

use std::time::SystemTime;

use serde::Serialize;

use crate::{EntryKind, TextFile};

/// Not `Debug`: values and objects must not reach a log.
#[derive(Clone, Serialize)]
pub struct ReadRequest {
    /// The repository's path for the [`TemplaterHost`](crate::TemplaterHost).
    pub root: String,
    /// Relative to `root`.
    pub entry: String,
    pub kind: EntryKind,
    pub environment: Option<String>,
    pub namespace: Option<String>,
    pub context: Option<String>,
    pub values: Vec<TextFile>,
    pub options: Vec<(String, String)>,
    pub rendered: Vec<RenderedApp>,
    pub now: SystemTime,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct RenderedApp {
    pub id: String,
    pub objects: Vec<RenderedObject>,
    pub lacks: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct RenderedObject {
    /// JSON text.
    pub object: String,
    pub file: String,
    pub line: Option<u32>,
}
