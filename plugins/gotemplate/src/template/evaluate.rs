//! Works out the values of pipelines, fields and calls.

use std::rc::Rc;

use bstr::ByteSlice;

use super::execute::Frame;
use super::tree::{Callee, Operand, Parsed, Pipeline, Term, Variable};
use super::{
    Engine, Error, Functions, MissingKey, NO_VALUE, Param, Signature, Site, Slot, Source, parse,
};
use crate::limits::{check_list, check_text};
use crate::value::{MapType, Text, Value};

const NAME_AND_DATA: Signature = Signature {
    id: 0,
    params: &[Param::Str, Param::Any],
    variadic: false,
};
const ONE_OR_MORE: Signature = Signature {
    id: 0,
    params: &[Param::Any, Param::Any],
    variadic: true,
};

/// What a command gives to its first operand.
#[derive(Default)]
struct Given<'a> {
    written: &'a [Operand],
    /// The result of the command before, which goes last.
    piped: Option<Slot>,
}

impl Given<'_> {
    fn count(&self) -> usize {
        self.written.len() + usize::from(self.piped.is_some())
    }
}

impl<F: Functions> Engine<F> {
    pub(super) fn pipeline(
        &mut self,
        frame: &Frame,
        pipeline: &Pipeline,
        dot: &Slot,
    ) -> Result<Slot, Error> {
        let mut piped = None;
        for command in &pipeline.commands {
            if matches!(command.head.term, Term::Nil) {
                return Err(frame.error(command.head.span.start, "`nil` is not a command"));
            }
            let given = Given {
                written: &command.arguments,
                piped,
            };
            piped = Some(
                self.operand(frame, &command.head, given, dot)?
                    .filter(|value| !value.is_nil()),
            );
        }
        let result = piped.flatten();
        for &target in &pipeline.targets {
            match pipeline.assigns {
                true => self.assign(frame, pipeline.at, target, result.clone())?,
                false => self.variables.push((target, result.clone())),
            }
        }
        Ok(result)
    }

    fn variable(&mut self, frame: &Frame, at: usize, wanted: Variable) -> Result<&mut Slot, Error> {
        let mut visible = self.variables[frame.first_variable..].iter_mut().rev();
        let found = visible.find(|(variable, _)| *variable == wanted);
        found
            .map(|(_, slot)| slot)
            .ok_or_else(|| frame.error(at, "this variable is not defined; declare it with `:=`"))
    }

    pub(super) fn assign(
        &mut self,
        frame: &Frame,
        at: usize,
        target: Variable,
        value: Slot,
    ) -> Result<(), Error> {
        *self.variable(frame, at, target)? = value;
        Ok(())
    }

    fn operand(
        &mut self,
        frame: &Frame,
        operand: &Operand,
        given: Given,
        dot: &Slot,
    ) -> Result<Slot, Error> {
        let at = operand.span.start;
        let base = match &operand.term {
            Term::Function(callee) if !operand.has_fields() => {
                return self.call(frame, operand, *callee, given, dot);
            }
            Term::Function(callee) => self.call(frame, operand, *callee, Given::default(), dot)?,
            Term::Dot => dot.clone(),
            Term::Nil => None,
            Term::Constant(constant) => Some(constant.clone()),
            Term::Variable(variable) => self.variable(frame, at, *variable)?.clone(),
            Term::Group(pipeline) => {
                self.descend(frame, at)?;
                let value = self.pipeline(frame, pipeline, dot)?;
                self.depth -= 1;
                value
            }
        };
        match base {
            Some(base) if operand.has_fields() => self.fields(frame, operand, base, given, dot),
            None if operand.has_fields() && self.missing_key == MissingKey::Error => Err(blame(
                frame,
                operand,
                "cannot be read: what should hold it is not set",
            )),
            _ if operand.has_fields() || given.count() == 0 => Ok(base),
            _ => Err(blame(frame, operand, NOT_CALLABLE)),
        }
    }

    fn fields(
        &mut self,
        frame: &Frame,
        operand: &Operand,
        mut value: Value,
        mut given: Given,
        dot: &Slot,
    ) -> Result<Slot, Error> {
        let path = &frame.source.text[operand.fields_at + 1..operand.span.end];
        let mut names = path.split(|&byte| byte == b'.').peekable();
        while let Some(name) = names.next() {
            let is_plain_map = matches!(&value, Value::Map(map) if map.go_type == MapType::Any);
            let method = if is_plain_map {
                None
            } else {
                self.settle(frame, operand.span.start, &mut value)?;
                self.functions.method(&value, name)
            };
            let is_missing = || value.as_map().is_some_and(|it| it.get(name).is_none());
            value = match method {
                None if self.missing_key == MissingKey::Invalid && is_missing() => return Ok(None),
                Some(signature) => {
                    let is_last = names.peek().is_none();
                    let given = if is_last {
                        std::mem::take(&mut given)
                    } else {
                        Given::default()
                    };
                    let start = self.arguments.len();
                    self.arguments.push(value);
                    self.push_arguments(frame, operand, signature, given, dot)?;
                    self.call_library(frame, operand, signature, start)?
                }
                None => field(&value, name, self.missing_key == MissingKey::Error)
                    .ok_or_else(|| no_field(frame, operand, &value, name))?,
            };
        }
        if given.count() > 0 {
            Err(blame(frame, operand, NOT_CALLABLE))
        } else {
            Ok(Some(value))
        }
    }

    fn call(
        &mut self,
        frame: &Frame,
        name: &Operand,
        callee: Callee,
        given: Given,
        dot: &Slot,
    ) -> Result<Slot, Error> {
        let signature = match callee {
            Callee::And => return self.first_that_is(false, frame, name, given, dot),
            Callee::Or => return self.first_that_is(true, frame, name, given, dot),
            Callee::Include | Callee::Tpl => NAME_AND_DATA,
            Callee::Library(signature) => signature,
        };
        let (at, start) = (name.span.start, self.arguments.len());
        self.push_arguments(frame, name, signature, given, dot)?;
        if let Callee::Library(_) = callee {
            return self.call_library(frame, name, signature, start).map(Some);
        }
        let data = self.arguments.pop().filter(|data| !data.is_nil());
        let text = self
            .arguments
            .pop()
            .and_then(|text| text.as_text().cloned())
            .unwrap_or_default();
        let output = match callee {
            Callee::Include => self.include(frame, at, &text, data)?,
            _ => self.tpl(frame, at, text, data)?,
        };
        Ok(Some(Value::Str(output)))
    }

    /// `and` and `or`: stops at the first argument with that truth, or else gives the last.
    fn first_that_is(
        &mut self,
        truth: bool,
        frame: &Frame,
        name: &Operand,
        given: Given,
        dot: &Slot,
    ) -> Result<Slot, Error> {
        ONE_OR_MORE
            .check_count(given.count())
            .map_err(|problem| blame(frame, name, &problem))?;
        let mut last = None;
        for operand in given.written {
            last = self.operand(frame, operand, Given::default(), dot)?;
            if last.as_ref().is_some_and(Value::is_true) == truth {
                return Ok(last);
            }
        }
        Ok(given.piped.unwrap_or(last))
    }

    fn push_arguments(
        &mut self,
        frame: &Frame,
        name: &Operand,
        signature: Signature,
        given: Given,
        dot: &Slot,
    ) -> Result<(), Error> {
        let count = given.count();
        signature
            .check_count(count)
            .map_err(|problem| blame(frame, name, &problem))?;
        let mut piped = given.piped;
        for index in 0..count {
            let param = signature.param(index);
            let argument = match given.written.get(index) {
                Some(Operand {
                    term: Term::Constant(constant),
                    ..
                }) => Some(param.convert_constant(constant)),
                Some(operand) => self.operand(frame, operand, Given::default(), dot)?,
                None => piped.take().flatten(),
            };
            if !param.accepts(argument.as_ref()) {
                return Err(wrong_type(frame, name, index, param, argument));
            }
            let mut argument = argument.unwrap_or_default();
            self.settle(frame, name.span.start, &mut argument)?;
            self.arguments.push(argument);
        }
        Ok(())
    }

    fn call_library(
        &mut self,
        frame: &Frame,
        name: &Operand,
        signature: Signature,
        start: usize,
    ) -> Result<Value, Error> {
        let site = Site {
            trail: &self.trail,
            source: frame.source,
            at: name.span.start,
        };
        let result = self
            .functions
            .call(signature.id, &self.arguments[start..], site);
        self.arguments.truncate(start);
        let checked = result.and_then(|value| match &value {
            Value::Str(text) => check_text(text.len()).map(|()| value),
            Value::List(list) => check_list(list.items.len()).map(|()| value),
            _ => Ok(value),
        });
        checked.map_err(|message| frame.error(name.span.start, message))
    }

    fn include(
        &mut self,
        frame: &Frame,
        at: usize,
        name: &[u8],
        data: Slot,
    ) -> Result<Text, Error> {
        let start = self.out.len();
        self.invoke(frame, at, name, data)?;
        let output = self.out[start..].into();
        self.out.truncate(start);
        Ok(output)
    }

    #[inline(never)]
    fn tpl(&mut self, frame: &Frame, at: usize, text: Text, data: Slot) -> Result<Text, Error> {
        if !text.contains_str("{{") && !text.contains_str(NO_VALUE) {
            return Ok(text);
        }
        let parsed = self
            .parse_inline(text)
            .map_err(|error| error.at(frame.source, at))?;
        let (start, overlays) = (self.out.len(), self.overlays.len());
        if !parsed.definitions.is_empty() {
            self.overlays.push(parsed.clone());
        }
        self.call_template(frame, at, &parsed.main, None, data)?;
        self.overlays.truncate(overlays);
        Ok(self.take_output(start).into())
    }

    #[inline(never)]
    fn parse_inline(&mut self, text: Text) -> Result<Rc<Parsed>, Error> {
        if let Some(parsed) = self.inline.get(&text) {
            return Ok(parsed.clone());
        }
        let parsed = Rc::new(parse::parse(
            Source {
                file: None,
                text: text.clone(),
            },
            &self.functions,
        )?);
        self.inline.insert(text, parsed.clone());
        Ok(parsed)
    }
}

fn field(value: &Value, name: &[u8], is_strict: bool) -> Option<Value> {
    match value {
        Value::Map(map) if is_strict => map.get(name),
        Value::Map(map) => Some(map.get_or_zero(name)),
        Value::Object(object) => object.field(name).cloned(),
        _ => None,
    }
}

const NOT_CALLABLE: &str = "is not a function, so it takes no arguments";

#[cold]
fn blame(frame: &Frame, operand: &Operand, problem: &str) -> Error {
    let name = frame.source.text[operand.span.clone()].as_bstr();
    frame.error(operand.span.start, format!("`{name}` {problem}"))
}

#[cold]
fn no_field(frame: &Frame, operand: &Operand, value: &Value, name: &[u8]) -> Error {
    let name = name.as_bstr();
    let problem = match value {
        Value::Nil => format!("cannot be read: what should hold `{name}` is not set (nil pointer)"),
        Value::Map(_) => format!("cannot be read: the map has no key `{name}`"),
        other => format!(
            "cannot be read: a {} has no field `{name}`",
            other.type_name()
        ),
    };
    blame(frame, operand, &problem)
}

#[cold]
fn wrong_type(frame: &Frame, name: &Operand, index: usize, param: Param, argument: Slot) -> Error {
    let (wanted, got) = (param.type_name(), argument.unwrap_or_default().type_name());
    blame(
        frame,
        name,
        &format!("takes {wanted} as argument {}, but got {got}", index + 1),
    )
}
