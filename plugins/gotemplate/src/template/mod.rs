//! Go's `text/template`, with `include` and `tpl`.
//!
//! It knows nothing of charts, and of functions only what [`Functions`] tells it.

mod error;
mod evaluate;
mod execute;
mod parse;
mod scan;
mod signature;
mod site;
mod trace;
mod tree;

use std::rc::Rc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

pub use error::Error;
pub use signature::{Functions, Param, Signature};
pub use site::Site;
pub use trace::Trace;

use crate::value::{Text, Value};
use site::Step;
use tree::{Parsed, Template};

/// Go prints this for what is not there, and Helm removes it.
const NO_VALUE: &str = "<no value>";

/// The text of a template.
pub struct Source {
    /// The file as the user knows it; `None` for a string given to `tpl`.
    pub file: Option<String>,
    pub text: Text,
}

/// A value, or none at all. Go tells these apart: a field of nothing is nothing, while a
/// field of a nil that came out of a map or a list is an error.
type Slot = Option<Value>;

/// Go's option `missingkey`. Helm has `Zero`.
#[derive(PartialEq)]
enum MissingKey {
    Zero,
    Invalid,
    Error,
}

/// A set of named templates that can call each other.
pub struct Engine<F> {
    pub functions: F,
    templates: FxHashMap<Text, Rc<Template>>,
    /// Every string that `tpl` has seen.
    inline: FxHashMap<Text, Rc<Parsed>>,
    /// The running `tpl` calls that define templates of their own.
    overlays: Vec<Rc<Parsed>>,
    variables: Vec<(tree::Variable, Slot)>,
    /// The arguments of all calls under way, innermost last.
    arguments: Vec<Value>,
    /// The output of all templates under way, innermost last.
    out: Vec<u8>,
    /// Of the outermost template.
    trace: Trace,
    /// The way to the action that is running.
    trail: Vec<Step>,
    depth: usize,
    missing_key: MissingKey,
}

impl<F: Functions> Engine<F> {
    pub fn new(functions: F) -> Self {
        Self {
            functions,
            templates: FxHashMap::default(),
            inline: FxHashMap::default(),
            overlays: Vec::new(),
            variables: Vec::new(),
            arguments: Vec::new(),
            out: Vec::new(),
            trace: Trace::default(),
            trail: Vec::new(),
            depth: 0,
            missing_key: MissingKey::Zero,
        }
    }

    /// As with Go's `missingkey=error`. Unlike Helm's, it leaves `<no value>` in the output.
    pub fn strict(functions: F) -> Self {
        Self {
            missing_key: MissingKey::Error,
            ..Self::new(functions)
        }
    }

    /// As Go does by default: a field of a missing key is missing too, and prints as `<no value>`.
    pub fn plain(functions: F) -> Self {
        Self {
            missing_key: MissingKey::Invalid,
            ..Self::new(functions)
        }
    }

    fn drops_no_value(&self) -> bool {
        self.missing_key == MissingKey::Zero
    }

    /// Adds a file and its definitions. Of two with one name the later wins, unless it is blank.
    pub fn add(&mut self, name: &str, source: Source) -> Result<(), Error> {
        let Parsed { main, definitions } = parse::parse(source, &self.functions)?;
        for (name, template) in [(name.as_bytes().into(), main)]
            .into_iter()
            .chain(definitions)
        {
            if !(template.is_blank() && self.templates.contains_key(&name)) {
                self.templates.insert(name, template);
            }
        }
        Ok(())
    }

    pub fn render(&mut self, name: &str, data: Value) -> Result<(Vec<u8>, Trace), Error> {
        let template = self.find(name.as_bytes()).map_err(Error::new)?;
        self.trail.push(Step::File(name.into()));
        self.run(&template, Some(data))?;
        self.trail.pop();
        let mut trace = std::mem::take(&mut self.trace);
        let missing = Vec::from_iter(
            self.out
                .find_iter(NO_VALUE)
                .filter(|_| self.drops_no_value()),
        );
        trace.cut(&missing, NO_VALUE.len());
        let text = match missing.is_empty() {
            true => self.out.split_off(0),
            false => self.take_output(0),
        };
        Ok((text, trace))
    }

    fn find(&self, name: &[u8]) -> Result<Rc<Template>, String> {
        let mut overlays = self.overlays.iter().rev();
        let local = overlays.find_map(|parsed| parsed.definitions.get(name));
        let found = local.or_else(|| self.templates.get(name));
        found
            .cloned()
            .ok_or_else(|| format!("no template named {:?}", name.as_bstr()))
    }

    fn take_output(&mut self, start: usize) -> Vec<u8> {
        let text = self.out.split_off(start);
        match self.drops_no_value() && text.contains_str(NO_VALUE) {
            true => text.replace(NO_VALUE, ""),
            false => text,
        }
    }
}
