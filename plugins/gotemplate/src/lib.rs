//! Go's templates with Sprig's functions, and those that Helm adds for data, such as `toYaml`.
//!
//! A [`template::Engine`] runs templates on a [`value::Value`], and calls a [`functions::Library`],
//! to which a plugin adds its own functions.

pub mod codec;
pub mod format;
pub mod functions;
pub mod glob;
pub mod limits;
mod pki;
pub mod template;
pub mod time;
pub mod value;

/// Go's regular expressions, over bytes.
pub type Patterns = belay_go::regexp::Patterns<regex::bytes::Regex>;
