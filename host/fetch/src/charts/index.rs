//! Reads a chart repository's index.
//!
//! A parsed tree takes about nine times the memory of its text, so the text is parsed a few
//! entries at a time, and little of each is kept.

use std::collections::BTreeMap;
use std::io::Read;

use belay_manifest::{MAX_INPUT_BYTES, Reader, decode, items};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::INDEX;
use crate::{Failure, archive};

const PIECE_BYTES: usize = 16 << 10;

/// The versions of each chart.
pub type Index = BTreeMap<String, Vec<Listed>>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub version: String,
    pub link: String,
    /// In hexadecimal digits. Empty if the index gives none.
    pub digest: String,
    /// As JSON text, which takes a fraction of a tree's memory.
    details: Box<str>,
}

impl Listed {
    /// The fields that [`read_index`] was asked to keep.
    pub fn details(&self) -> Value {
        serde_json::from_str(&self.details).unwrap_or_default()
    }

    fn of(entry: &Value, details: &[&str]) -> Option<Self> {
        let details = Value::from_iter(details.iter().map(|key| (*key, entry[key].clone())));
        (entry.is_object() && entry["removed"] != true).then(|| Self {
            version: text_of(&entry["version"]),
            link: text_of(&entry["urls"][0]),
            digest: (text_of(&entry["digest"]).trim_start_matches("sha256:")).into(),
            details: details.to_string().into(),
        })
    }
}

/// YAML takes an unquoted `1.2` for a number.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// Keeps what it takes to download each version, and the fields that `details` names.
pub fn read_index(bytes: &[u8], details: &[&str]) -> Result<Index, Failure> {
    // Object stores send a file that was uploaded with `Content-Encoding: gzip` as it is.
    let (mut memory, unpacked);
    let bytes = if archive::is_gzip(bytes) {
        memory = belay_budget::Taken::nothing();
        let source = MultiGzDecoder::new(bytes).take(MAX_INPUT_BYTES as u64 + 1);
        unpacked = memory.read(source)?.map_err(|error| error.to_string())?;
        &unpacked
    } else {
        bytes
    };
    if bytes.len() > MAX_INPUT_BYTES {
        return Err(Failure::too_large(MAX_INPUT_BYTES));
    }
    let text = decode(INDEX, bytes).map_err(|error| error.to_string())?;
    match from_json(&text, details).or_else(|| in_pieces(&text, details)) {
        Some(index) => Ok(index),
        None => whole(&text, details),
    }
}

fn whole(text: &str, details: &[&str]) -> Result<Index, Failure> {
    let documents = (Reader::new(true).values(INDEX, text)).map_err(|error| error.to_string())?;
    let mut index = Index::new();
    let charts = documents.first().and_then(|it| it.get("entries"));
    (charts.and_then(|charts| add(&mut index, charts, details)))
        .ok_or("it is not the index of a chart repository")?;
    Ok(index)
}

fn add(index: &mut Index, charts: &Value, details: &[&str]) -> Option<()> {
    if !charts.is_null() {
        for (name, entries) in charts.as_object()? {
            let listed = items(entries)
                .iter()
                .filter_map(|it| Listed::of(it, details));
            index.entry(name.clone()).or_default().extend(listed);
        }
    }
    Some(())
}

/// As `helm repo index --json` writes it.
fn from_json(text: &str, details: &[&str]) -> Option<Index> {
    #[derive(Deserialize)]
    struct File<'a> {
        #[serde(borrow)]
        entries: BTreeMap<String, Vec<&'a RawValue>>,
    }

    let listed = |it: &RawValue| Listed::of(&serde_json::from_str(it.get()).ok()?, details);
    let charts = serde_json::from_str::<File>(text).ok()?.entries.into_iter();
    let charts = charts.map(|(name, all)| (name, all.into_iter().filter_map(listed).collect()));
    Some(charts.collect())
}

/// Cuts where a chart or one of its versions starts. `None` if a piece does not stand by itself,
/// as with an alias or a cut inside quotes.
fn in_pieces(text: &str, details: &[&str]) -> Option<Index> {
    let mut index = Index::new();
    let mut parse = |piece: &str| {
        let documents = Reader::new(true).values(INDEX, piece).ok()?;
        (documents.iter()).try_for_each(|charts| add(&mut index, charts, details))
    };
    let mut lines = text.split_inclusive('\n');
    lines.find(|line| line.trim_end() == "entries:")?;
    let (mut piece, mut chart) = (String::new(), "");
    let (mut chart_indent, mut version_indent) = (None, None);
    for line in lines {
        let content = line.trim_start_matches(' ');
        let (indent, is_item) = (line.len() - content.len(), content.starts_with("- "));
        if content.trim().is_empty() || content.starts_with('#') {
            // It may be part of a description.
        } else if indent == 0 {
            break;
        } else if indent == *chart_indent.get_or_insert(indent) && !content.starts_with('-') {
            parse(&std::mem::take(&mut piece))?;
            (chart, version_indent) = (line, None);
        } else if indent == *version_indent.get_or_insert(indent)
            && is_item
            && piece.len() > PIECE_BYTES
        {
            parse(&std::mem::replace(&mut piece, chart.into()))?;
        }
        piece.push_str(line);
    }
    parse(&piece)?;
    Some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_give_what_the_whole_does() {
        let version = |n| {
            format!(
                "  - description: |\n      - no item\n\n      # no comment\n    urls:\n    \
                 - db-{n}.tgz\n    version: 1.0.{n}\n"
            )
        };
        let many = String::from_iter((0..400).map(version));
        let long = format!("apiVersion: v1\nentries:\n  db:\n{many}  web:\n{many}generated: x\n");
        let cases = [
            ("as Helm writes it", long.clone(), true),
            ("CRLF", long.replace('\n', "\r\n"), true),
            (
                "lists set in",
                long.replace("\n  - ", "\n   - ")
                    .replace("\n    ", "\n     "),
                true,
            ),
            ("no charts", "entries:\ngenerated: x".into(), true),
            (
                "no versions",
                "entries:\n  a:\n  b: []\n  c:\n  - null".into(),
                true,
            ),
            (
                "an alias",
                "entries:\n  a: &a [{version: 1}]\n  b: *a".into(),
                false,
            ),
            (
                "quotes",
                "entries:\n  a:\n  - version: 'x\n  y: z'".into(),
                false,
            ),
        ];
        for (name, text, is_cut) in cases {
            let details = &["description"];
            assert_eq!(in_pieces(&text, details).is_some(), is_cut, "{name}");
            assert!(
                read_index(text.as_bytes(), details) == whole(&text, details),
                "{name}"
            );
        }
        let json = r#"{"entries": {"a": [{"version": "1"}, null, {"removed": true}]}}"#;
        assert_eq!(from_json(json, &[]), Some(whole(json, &[]).unwrap()));
    }
}
