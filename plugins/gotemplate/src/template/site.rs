//! Where a call is made, in terms that outlast edits to other lines and changes to other values.

use std::rc::Rc;

use bstr::ByteSlice;

use super::Source;
use crate::value::Value;

/// The keys by which a list's maps are usually told apart.
const NAMING_KEYS: [&str; 3] = ["name", "username", "user"];

pub(super) enum Step {
    /// A whole file starts to run, by this name.
    File(Rc<str>),
    /// A call of a template, at this offset.
    Call(Rc<Source>, usize),
    /// A turn of a `range`, with a map's key or else the item.
    Turn(Value),
}

pub struct Site<'a> {
    pub(super) trail: &'a [Step],
    pub(super) source: &'a Source,
    pub(super) at: usize,
}

impl Site<'_> {
    /// The innermost running file that `counts`, and a description of the way from it to here.
    pub fn within(&self, counts: fn(&str) -> bool) -> Option<(&Rc<str>, Vec<u8>)> {
        let mut steps = self.trail.iter().enumerate().rev();
        let (start, file) = steps.find_map(|(index, step)| match step {
            Step::File(name) if counts(name) => Some((index, name)),
            _ => None,
        })?;
        let mut way = Vec::new();
        for step in &self.trail[start..] {
            match step {
                Step::File(_) => {}
                Step::Call(source, at) => describe_place(source, *at, &mut way),
                Step::Turn(item) => way.extend(name_of(item).iter().flat_map(|name| name.iter())),
            }
            way.push(b'\n');
        }
        describe_place(self.source, self.at, &mut way);
        Some((file, way))
    }
}

/// The line's text, the offset in it, and how many like it come before.
fn describe_place(source: &Source, at: usize, out: &mut Vec<u8>) {
    // The text given to `tpl` is itself a value.
    if source.file.is_none() {
        return;
    }
    let (before, after) = source.text.split_at(at);
    let lead = before[before.rfind_byte(b'\n').map_or(0, |at| at + 1)..].trim_ascii_start();
    let (start, end) = (
        at - lead.len(),
        at + after.find_byte(b'\n').unwrap_or(after.len()),
    );
    let line = source.text[start..end].trim_ascii_end();
    out.extend(line);
    out.extend(
        format!(
            " {} {}",
            lead.len(),
            before[..start].find_iter(line).count()
        )
        .bytes(),
    );
}

fn name_of(item: &Value) -> Option<crate::value::Text> {
    match item {
        Value::Map(map) => NAMING_KEYS
            .iter()
            .find_map(|key| map.get(key)?.as_text().cloned()),
        other => other.as_text().cloned(),
    }
}
