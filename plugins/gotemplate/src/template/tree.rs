//! A parsed template. Text and names stay in the source, and nodes hold their positions.

use std::ops::Range;
use std::rc::Rc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::{Signature, Source};
use crate::value::{Text, Value};

pub type Span = Range<usize>;

/// Stands for a variable's name within one source.
#[derive(Clone, Copy, PartialEq)]
pub struct Variable(pub usize);

impl Variable {
    /// `$`.
    pub const ROOT: Self = Self(0);
}

pub struct Parsed {
    pub main: Rc<Template>,
    pub definitions: FxHashMap<Text, Rc<Template>>,
}

pub struct Template {
    pub source: Rc<Source>,
    pub body: Vec<Node>,
    /// Whether it comes from `define` or `block`, rather than being a whole text.
    pub is_definition: bool,
}

impl Template {
    pub fn is_blank(&self) -> bool {
        self.body.iter().all(|node| match node {
            Node::Text(span) => self.source.text[span.clone()]
                .trim_ascii()
                .chars()
                .all(char::is_whitespace),
            _ => false,
        })
    }
}

pub enum Node {
    Text(Span),
    Action(Pipeline),
    /// `if` or `with`, then each `else if` or `else with`, then `else`.
    Choice {
        arms: Vec<Arm>,
        otherwise: Vec<Node>,
        sets_dot: bool,
    },
    Range {
        arm: Arm,
        otherwise: Vec<Node>,
    },
    Template {
        at: usize,
        name: Text,
        data: Option<Pipeline>,
    },
    Break,
    Continue,
}

pub struct Arm {
    pub pipeline: Pipeline,
    pub body: Vec<Node>,
}

pub struct Pipeline {
    pub at: usize,
    /// Two only in a `range`.
    pub targets: Vec<Variable>,
    /// `=` rather than `:=`.
    pub assigns: bool,
    pub commands: Vec<Command>,
}

pub struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
}

pub struct Operand {
    pub term: Term,
    /// From the start of the term to the end of the fields.
    pub span: Span,
    /// Where the fields, such as `.a.b`, begin.
    pub fields_at: usize,
}

impl Operand {
    pub fn has_fields(&self) -> bool {
        self.fields_at < self.span.end
    }
}

pub enum Term {
    Dot,
    Nil,
    Constant(Value),
    Variable(Variable),
    Function(Callee),
    Group(Box<Pipeline>),
}

#[derive(Clone, Copy)]
pub enum Callee {
    And,
    Or,
    Include,
    Tpl,
    Library(Signature),
}
