//! Write a Belay plugin in Rust.
//!
//! A plugin is a plain library: one function, and a macro that exports it when
//! the target is WebAssembly. Its tests call the function natively.
//!
//! - [`rule`] and [`export_rule!`]: judge whether an object is up.
//! - [`template`] and [`export_templater!`]: turn files and values into manifests.
//! - [`read`] and [`export_reader!`]: say which apps a stack has.
//!
//! A panic ends the call, and its message reaches the user.
#![warn(missing_docs)]

mod failure;
pub mod log;
pub mod read;
pub mod rule;
pub mod template;

#[doc(hidden)]
pub mod bindings;

pub use bindings::types::{Failure, Location};
pub use serde_json::{self, Value, json};

/// An `extra` field with nothing in it.
const NO_EXTRA: &str = "{}";
