//! Runs a template's nodes.

use std::rc::Rc;

use bstr::ByteSlice;

use super::site::Step;
use super::tree::{Arm, Node, Pipeline, Template, Variable};
use super::{Engine, Error, Functions, NO_VALUE, Slot, Source};
use crate::format;
use crate::limits::{MAX_CALL_DEPTH, check_list, check_text};
use crate::value::{IntType, Value};

/// One running template.
pub struct Frame<'a> {
    pub source: &'a Rc<Source>,
    /// Its variables begin here; those below are its callers'.
    pub first_variable: usize,
}

impl Frame<'_> {
    #[cold]
    pub fn error(&self, at: usize, message: impl Into<String>) -> Error {
        Error::new(message).at(self.source, at)
    }
}

#[derive(PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

impl<F: Functions> Engine<F> {
    pub(super) fn run(&mut self, template: &Template, data: Slot) -> Result<(), Error> {
        let frame = Frame {
            source: &template.source,
            first_variable: self.variables.len(),
        };
        self.variables.push((Variable::ROOT, data.clone()));
        self.block(&frame, &template.body, &data)?;
        self.variables.truncate(frame.first_variable);
        Ok(())
    }

    /// Counts a level of recursion; the caller takes it back.
    pub(super) fn descend(&mut self, frame: &Frame, at: usize) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_CALL_DEPTH {
            Err(too_deep(frame, at))
        } else {
            Ok(())
        }
    }

    fn block(&mut self, frame: &Frame, nodes: &[Node], dot: &Slot) -> Result<Flow, Error> {
        let (scope, mut flow) = (self.variables.len(), Flow::Onward);
        for node in nodes {
            if frame.first_variable == 0 {
                self.mark(node);
            }
            match node {
                Node::Text(span) => {
                    self.out.extend_from_slice(&frame.source.text[span.clone()]);
                    self.check_output(frame, span.start)?;
                }
                Node::Action(pipeline) => self.action(frame, pipeline, dot)?,
                Node::Choice {
                    arms,
                    otherwise,
                    sets_dot,
                } => {
                    flow = self.choice(frame, arms, otherwise, *sets_dot, dot)?;
                }
                Node::Range { arm, otherwise } => flow = self.range(frame, arm, otherwise, dot)?,
                Node::Template { at, name, data } => {
                    let data = data.as_ref().map(|data| self.pipeline(frame, data, dot));
                    self.invoke(frame, *at, name, data.transpose()?.flatten())?;
                }
                Node::Break => flow = Flow::Break,
                Node::Continue => flow = Flow::Continue,
            }
            if flow != Flow::Onward {
                break;
            }
        }
        self.variables.truncate(scope);
        Ok(flow)
    }

    #[inline(never)]
    fn mark(&mut self, node: &Node) {
        let (source, is_copied) = match node {
            Node::Text(span) => (span.start, true),
            Node::Action(Pipeline { at, .. }) | Node::Template { at, .. } => (*at, false),
            _ => return,
        };
        self.trace.mark(self.out.len(), source, is_copied);
    }

    pub(super) fn settle(
        &mut self,
        frame: &Frame,
        at: usize,
        value: &mut Value,
    ) -> Result<(), Error> {
        match value {
            Value::Object(_) => {
                (self.functions.settle(value)).map_err(|message| frame.error(at, message))
            }
            _ => Ok(()),
        }
    }

    fn check_output(&self, frame: &Frame, at: usize) -> Result<(), Error> {
        check_text(self.out.len()).map_err(|message| frame.error(at, message))
    }

    fn action(&mut self, frame: &Frame, pipeline: &Pipeline, dot: &Slot) -> Result<(), Error> {
        match self.pipeline(frame, pipeline, dot)? {
            _ if !pipeline.targets.is_empty() => {}
            None => self.out.extend_from_slice(NO_VALUE.as_bytes()),
            Some(mut value) => {
                self.settle(frame, pipeline.at, &mut value)?;
                format::write(&mut self.out, &value)
                    .map_err(|message| frame.error(pipeline.at, message))?;
            }
        }
        self.check_output(frame, pipeline.at)
    }

    /// Runs the template of that name, into the current output.
    pub(super) fn invoke(
        &mut self,
        frame: &Frame,
        at: usize,
        name: &[u8],
        data: Slot,
    ) -> Result<(), Error> {
        let template = self
            .find(name)
            .map_err(|message| frame.error(at, message))?;
        let file = (!template.is_definition).then_some(name);
        self.call_template(frame, at, &template, file, data)
    }

    pub(super) fn call_template(
        &mut self,
        frame: &Frame,
        at: usize,
        template: &Template,
        file: Option<&[u8]>,
        data: Slot,
    ) -> Result<(), Error> {
        self.descend(frame, at)?;
        let steps = self.trail.len();
        self.trail.push(Step::Call(frame.source.clone(), at));
        if let Some(name) = file {
            self.trail.push(Step::File(name.to_str_lossy().into()));
        }
        self.run(template, data)
            .map_err(|error| error.at(frame.source, at))?;
        self.trail.truncate(steps);
        self.depth -= 1;
        Ok(())
    }

    fn choice(
        &mut self,
        frame: &Frame,
        arms: &[Arm],
        otherwise: &[Node],
        sets_dot: bool,
        dot: &Slot,
    ) -> Result<Flow, Error> {
        let scope = self.variables.len();
        let (mut body, mut chosen, mut at) = (otherwise, None, 0);
        for arm in arms {
            at = arm.pipeline.at;
            chosen = self
                .pipeline(frame, &arm.pipeline, dot)?
                .filter(Value::is_true);
            if chosen.is_some() {
                body = &arm.body;
                break;
            }
        }
        self.descend(frame, at)?;
        let flow = self.block(
            frame,
            body,
            if sets_dot && chosen.is_some() {
                &chosen
            } else {
                dot
            },
        )?;
        self.depth -= 1;
        self.variables.truncate(scope);
        Ok(flow)
    }

    #[inline(never)]
    fn range(
        &mut self,
        frame: &Frame,
        arm: &Arm,
        otherwise: &[Node],
        dot: &Slot,
    ) -> Result<Flow, Error> {
        let (scope, Arm { pipeline, body }) = (self.variables.len(), arm);
        let collection = self.pipeline(frame, pipeline, dot)?.unwrap_or_default();
        let items = items(&collection, pipeline.targets.len())
            .map_err(|message| frame.error(pipeline.at, message))?;
        self.descend(frame, pipeline.at)?;
        let mut is_empty = true;
        for (key, item) in items {
            is_empty = false;
            let naming = if key.as_text().is_some() { &key } else { &item };
            self.trail.push(Step::Turn(naming.clone()));
            let item = Some(item);
            for (&target, value) in pipeline.targets.iter().rev().zip([item.clone(), Some(key)]) {
                self.assign(frame, pipeline.at, target, value)?;
            }
            let flow = self.block(frame, body, &item)?;
            self.trail.pop();
            if flow == Flow::Break {
                break;
            }
        }
        let flow = if is_empty {
            self.block(frame, otherwise, dot)?
        } else {
            Flow::Onward
        };
        self.depth -= 1;
        self.variables.truncate(scope);
        // In Go a `break` in the `else` part ends this loop, not the one around it.
        Ok(if flow == Flow::Break {
            Flow::Onward
        } else {
            flow
        })
    }
}

#[cold]
fn too_deep(frame: &Frame, at: usize) -> Error {
    let message = format!(
        "calls and blocks are nested more than {MAX_CALL_DEPTH} deep; does a template include itself without end?"
    );
    frame.error(at, message)
}

type Items<'a> = Box<dyn Iterator<Item = (Value, Value)> + 'a>;

/// The keys and values that `range` visits.
#[inline(never)]
fn items(collection: &Value, targets: usize) -> Result<Items<'_>, String> {
    let indexes = (0..).map(Value::int);
    Ok(match collection {
        Value::Nil => Box::new([].into_iter()),
        Value::List(list) => Box::new(indexes.zip(list.items.iter().cloned())),
        Value::Map(map) => Box::new(
            map.snapshot()
                .into_iter()
                .map(|(key, value)| (Value::Str(key), value)),
        ),
        Value::Bytes(bytes) => Box::new(
            indexes.zip(
                bytes
                    .iter()
                    .map(|&byte| Value::Int(byte.into(), IntType::Uint8)),
            ),
        ),
        Value::Int(..) if targets > 1 => {
            return Err("`range` over a number takes one variable".into());
        }
        &Value::Int(count, go_type) => {
            check_list(usize::try_from(count.max(0)).unwrap_or(usize::MAX))?;
            Box::new(indexes.zip((0..count).map(move |number| Value::Int(number, go_type))))
        }
        other => {
            return Err(format!(
                "`range` cannot iterate over a {}",
                other.type_name()
            ));
        }
    })
}
