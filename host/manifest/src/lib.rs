//! Objects, their identity, and the text that they are read from. No I/O.

mod digest;
mod escapes;
mod fields;
mod lint;
mod logins;
mod misplaced;
mod object;
mod pair;
mod path;
mod reader;
mod secret;
mod text;

pub use belay_yaml::{InputError, MAX_INPUT_BYTES, Origin, decode, to_yaml, yaml_pieces};
pub use digest::{digest, keyed_digest};
pub use escapes::{Unescaped, unescaped};
pub use fields::FieldSet;
pub use lint::lint;
pub use misplaced::{looks_like_content, misplaced_content};
pub use object::{DEFINITION, Object, ObjectId, drop_nulls, is_built_in_group, items, overlay};
pub use pair::{Earlier, mask_pair, placeholders};
pub use path::{FieldPath, Segment, counterpart};
pub use reader::{Document, Reader};
pub use secret::{
    MASK, Redactor, SHORTEST_IN_MANIFESTS, fold_string_data, mask_secrets, strip_secret,
};
pub use text::{at_most, clipped, count, json_line, make_printable, printable, printable_lines};

/// Where `kubectl apply` keeps a copy of an object, Secret values included.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
