//! A template's failure, and the calls that led to it.

use std::rc::Rc;

use belay_sdk::{Failure, Location};
use bstr::ByteSlice;

use super::Source;

/// Of a longer chain of calls, the middle is left out.
const SHOWN_AT_EACH_END: usize = 8;
const MAX_LINE_CHARS: usize = 300;

/// Boxed, so that results stay small on the stack.
pub struct Error(Box<Details>);

struct Details {
    message: String,
    /// Innermost first.
    places: Vec<(Rc<Source>, usize)>,
}

impl Error {
    #[cold]
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            places: Vec::new(),
        }))
    }

    #[cold]
    pub(super) fn at(mut self, source: &Rc<Source>, offset: usize) -> Self {
        self.0.places.push((source.clone(), offset));
        self
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let Details {
            message,
            mut places,
        } = *error.0;
        places.dedup_by(|a, b| Rc::ptr_eq(&a.0, &b.0) && a.1 == b.1);
        if places.len() > 2 * SHOWN_AT_EACH_END {
            places.drain(SHOWN_AT_EACH_END..places.len() - SHOWN_AT_EACH_END);
        }
        let trace = places
            .iter()
            .map(|(source, offset)| locate(source, *offset));
        Self {
            trace: trace.collect(),
            ..Self::new(message)
        }
    }
}

fn locate(source: &Source, offset: usize) -> Location {
    let (before, after) = source.text.split_at(offset.min(source.text.len()));
    let line_start = before.rfind_byte(b'\n').map_or(0, |at| at + 1);
    let line_end = before.len() + after.find_byteset("\r\n").unwrap_or(after.len());
    let shown = match source.file {
        Some(_) => Some(line_start..line_end),
        // The string came from values, so what is around the action may be a secret.
        None => before
            .rfind("{{")
            .zip(after.find("}}"))
            .map(|(start, end)| start..before.len() + end + 2),
    };
    Location {
        file: source
            .file
            .clone()
            .unwrap_or("(the text given to tpl)".into()),
        line: (before.find_iter("\n").count() + 1).try_into().ok(),
        column: (before[line_start..].chars().count() + 1).try_into().ok(),
        text: shown.map(|span| source.text[span].chars().take(MAX_LINE_CHARS).collect()),
    }
}
