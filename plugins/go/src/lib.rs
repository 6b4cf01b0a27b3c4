//! What Go's libraries do, for plugins that stand in for programs written in Go.
//!
//! Their output is hashed into names and annotations, so it must match byte for byte.

pub mod duration;
pub mod json;
pub mod number;
pub mod path;
pub mod quote;
pub mod regexp;
pub mod url;
pub mod yaml;
