//! Everything that is printed. Data goes to stdout, progress and errors to stderr.

mod app_progress;
mod attempt;
mod live_tree;
pub mod outlet;
mod progress;

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use belay_manifest::json_line;
use belay_report::{Ending, labelled};
use console::Style;
use serde_json::{Value, json};

pub use app_progress::AppProgress;
pub use attempt::Attempt;
pub use progress::Progress;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Whether anything has gone to stdout.
pub fn has_printed() -> bool {
    HAS_PRINTED.load(Ordering::Relaxed)
}

/// A reader that has gone away, as after `| head`, must not stop a deploy half-way.
pub fn print(text: &str) -> Result<()> {
    HAS_PRINTED.store(true, Ordering::Relaxed);
    match outlet::write_data(text) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn print_json(value: &Value) -> Result<()> {
    print(&json_line(value))
}

/// A command's result, in the form that was asked for.
pub fn data(json: bool, value: Value, text: impl FnOnce() -> String) -> Result<()> {
    if json {
        print_json(&value)
    } else {
        print(&text())
    }
}

pub fn ending(ending: &Ending, json: bool) -> Result<()> {
    if json {
        return print_json(&ending.json());
    }
    if ending.summary.outcome.is_good() {
        print(&belay_report::notes(ending.notes))?;
    }
    eprint(&ending.text());
    Ok(())
}

pub fn eprint(text: &str) {
    outlet::write_message(text);
}

pub fn error(error: &anyhow::Error, json: bool) {
    let hint = belay_pipeline::hint(error);
    if json {
        let event = json!({"event": "error", "message": format!("{error:#}"), "hint": hint});
        return eprint(&json_line(&event));
    }
    let mut text = labelled("error:", Style::new().red().bold(), &error.to_string());
    for cause in error.chain().skip(1) {
        text += &labelled("  cause:", Style::new(), &cause.to_string());
    }
    text.extend(hint.map(|hint| labelled("  hint:", Style::new().cyan(), hint)));
    eprint(&text);
}
