//! The functions of Go's templates and of Sprig, and Helm's that need no chart.
//!
//! Each module has a table of names, parameter types and bodies. The engine checks
//! arguments against the types, so a body reads them without checking again.

mod builtin;
mod call;
mod certificates;
mod dates;
mod dicts;
mod encoding;
mod ledger;
mod lists;
mod memory;
mod numbers;
mod paths;
mod random;
mod regexes;
mod strings;
mod urls;
mod versions;
mod words;

use std::any::Any;

use belay_sdk::template::Host;
use rustc_hash::FxHashMap;

use crate::Patterns;
use crate::template::{Functions, Param, Signature, Site};
use crate::time::Time;
use crate::value::Value;
pub use call::{Call, text, truth};
use memory::Memory;

pub type Outcome = Result<Value, String>;

pub struct Function {
    /// Separated by spaces. A method's has its receiver's type before a dot.
    names: &'static str,
    params: &'static [Param],
    variadic: bool,
    body: fn(&mut Call) -> Outcome,
}

pub const fn fixed(
    names: &'static str,
    params: &'static [Param],
    body: fn(&mut Call) -> Outcome,
) -> Function {
    Function {
        names,
        params,
        variadic: false,
        body,
    }
}

/// The last parameter takes any number of arguments.
pub const fn variadic(
    names: &'static str,
    params: &'static [Param],
    body: fn(&mut Call) -> Outcome,
) -> Function {
    Function {
        names,
        params,
        variadic: true,
        body,
    }
}

const TABLES: [&[Function]; 15] = [
    builtin::FUNCTIONS,
    certificates::FUNCTIONS,
    dates::FUNCTIONS,
    dates::METHODS,
    dicts::FUNCTIONS,
    encoding::FUNCTIONS,
    lists::FUNCTIONS,
    numbers::FUNCTIONS,
    paths::FUNCTIONS,
    random::FUNCTIONS,
    regexes::FUNCTIONS,
    strings::FUNCTIONS,
    urls::FUNCTIONS,
    versions::FUNCTIONS,
    words::FUNCTIONS,
];

/// A plugin's own functions. One takes the place of a standard function of the same name.
pub struct Extension {
    pub functions: &'static [Function],
    /// For [`Call::extension_state`].
    pub state: Box<dyn Any>,
}

/// What functions can reach besides their arguments.
struct World<'h> {
    host: &'h mut dyn Host,
    /// What templates see, which the host repeats for unchanged input.
    now: Time,
    /// The true time, by which certificates are dated and expire.
    clock: Time,
    extension_state: Box<dyn Any>,
    memory: Memory,
    patterns: Patterns,
}

pub struct Library<'h> {
    functions: Vec<&'static Function>,
    /// By receiver, which is empty for a function, and name.
    signatures: FxHashMap<(&'static str, &'static [u8]), Signature>,
    world: World<'h>,
}

impl<'h> Library<'h> {
    pub fn new(host: &'h mut dyn Host, now: Time, clock: Time, extension: Extension) -> Self {
        let functions: Vec<_> = TABLES
            .into_iter()
            .flatten()
            .chain(extension.functions)
            .collect();
        let mut signatures = FxHashMap::default();
        for (
            id,
            &&Function {
                names,
                params,
                variadic,
                ..
            },
        ) in (0..).zip(&functions)
        {
            for name in names.split(' ') {
                let (receiver, name) = name.rsplit_once('.').unwrap_or(("", name));
                signatures.insert(
                    (receiver, name.as_bytes()),
                    Signature {
                        id,
                        params,
                        variadic,
                    },
                );
            }
        }
        let world = World {
            host,
            now,
            clock,
            extension_state: extension.state,
            memory: Memory::default(),
            patterns: Patterns::default(),
        };
        Self {
            functions,
            signatures,
            world,
        }
    }
}

impl Functions for Library<'_> {
    fn function(&self, name: &[u8]) -> Option<Signature> {
        self.signatures.get(&("", name)).copied()
    }

    fn method(&self, receiver: &Value, name: &[u8]) -> Option<Signature> {
        self.signatures
            .get(&(receiver.type_name().trim_start_matches('*'), name))
            .copied()
    }

    fn call(&mut self, id: u16, arguments: &[Value], site: Site) -> Outcome {
        (self.functions[usize::from(id)].body)(&mut Call {
            arguments,
            site,
            world: &mut self.world,
        })
    }

    fn settle(&mut self, value: &mut Value) -> Result<(), String> {
        value.check_readable()?;
        certificates::settle(value, &mut self.world)
    }
}
