//! Keeps a bounded part of what a plugin logs, for the caller to show or drop.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Debug,
    Info,
    Warn,
}

/// The text is the plugin's: redact and escape it for display.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub level: Level,
    pub message: String,
}

pub(crate) struct Log {
    lines: Vec<LogLine>,
    room: usize,
    dropped: u64,
}

impl Log {
    pub(crate) fn new(room: usize) -> Self {
        Self {
            lines: Vec::new(),
            room,
            dropped: 0,
        }
    }

    /// Keeps a line whole or not at all: half a secret would escape redaction.
    pub(crate) fn write(&mut self, level: Level, message: String) {
        match self.room.checked_sub(size_of::<LogLine>() + message.len()) {
            Some(room) => {
                self.room = room;
                self.lines.push(LogLine { level, message });
            }
            None => self.dropped += 1,
        }
    }

    pub(crate) fn move_to(mut self, out: &mut Vec<LogLine>) {
        out.append(&mut self.lines);
        if self.dropped > 0 {
            out.push(LogLine {
                level: Level::Warn,
                message: format!("{} log lines were dropped", self.dropped),
            });
        }
    }
}
