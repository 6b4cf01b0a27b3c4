//! `@ytt:regexp`, in Go's syntax.

use std::cell::RefCell;
use std::rc::Rc;

use belay_go::regexp::Patterns;
use regex::Regex;
use starlark::values::Value;

use crate::error::{Error, Result};
use crate::runtime::{Args, Machine, Native, Vm, string};

pub const FUNCTIONS: &[(&str, Native)] = &[("match", is_match), ("replace", replace)];

thread_local! {
    /// Matchers run one pattern against every document.
    static COMPILED: RefCell<Patterns<Regex>> = RefCell::default();
}

fn compile(pattern: &str) -> Result<Rc<Regex>> {
    let regex = COMPILED.with_borrow_mut(|compiled| compiled.get(pattern.as_bytes()));
    regex.map_err(Error::new)
}

fn is_match<'v>(_: &mut Vm<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [pattern, text] = args.strings()?;
    Ok(Value::new_bool(compile(pattern)?.is_match(text)))
}

fn replace<'v>(vm: &mut Vm<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let ([pattern, text, replacement], heap) = (args.exactly()?, vm.heap());
    let (regex, text) = (compile(string(pattern)?)?, string(text)?);
    if let Some(replacement) = replacement.unpack_str() {
        return Ok(heap.alloc(&*regex.replace_all(text, replacement)));
    }
    let function = crate::runtime::function(replacement)?;
    let (mut output, mut done) = (String::new(), 0);
    for found in regex.find_iter(text) {
        let new = string(vm.call(function, &[heap.alloc(found.as_str())])?)?;
        output.extend([&text[done..found.start()], new]);
        done = found.end();
    }
    Ok(heap.alloc(output + &text[done..]))
}
