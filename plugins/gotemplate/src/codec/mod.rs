//! YAML, JSON and TOML, read and written as the Go libraries behind Helm do.
//!
//! Charts hash what is written here into annotations, so every byte counts.

pub mod json;
pub mod toml;
pub mod yaml_read;
mod yaml_style;
pub mod yaml_write;

use belay_sdk::Failure;

/// Why a text could not be read.
pub struct SyntaxError {
    pub message: String,
    pub line: usize,
}

impl SyntaxError {
    /// The line's text is left out: values files hold secrets.
    pub fn in_file(self, file: &str) -> Failure {
        Failure::new(self.message).at(file, self.line)
    }
}

impl From<belay_yaml::Error> for SyntaxError {
    fn from(error: belay_yaml::Error) -> Self {
        Self {
            message: error.message.into(),
            line: error.line as usize,
        }
    }
}
