//! Turns a template's text into a tree. Functions and variables are checked here, as in Go.

use std::mem;
use std::rc::Rc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::scan::Scanner;
use super::tree::{
    Arm, Callee, Command, Node, Operand, Parsed, Pipeline, Template, Term, Variable,
};
use super::{Error, Functions, Source};
use crate::limits::MAX_SYNTAX_DEPTH;
use crate::value::{Text, Value};

pub fn parse(source: Source, functions: &dyn Functions) -> Result<Parsed, Error> {
    let source = Rc::new(source);
    let mut parser = Parser {
        scanner: Scanner {
            source: &source,
            text: &source.text,
            at: 0,
        },
        functions,
        definitions: FxHashMap::default(),
        names: FxHashMap::from_iter([(&b""[..], Variable::ROOT)]),
        declared: Vec::new(),
        in_range: false,
        depth: 0,
    };
    let body = match parser.nodes()? {
        (body, Ending::Text) => body,
        (_, Ending::End(at)) => return Err(parser.error_at(at, "this `end` closes nothing")),
        (_, Ending::Else(at)) => return Err(parser.error_at(at, MISPLACED_ELSE)),
    };
    let definitions = parser.definitions;
    Ok(Parsed {
        main: Rc::new(Template {
            source,
            body,
            is_definition: false,
        }),
        definitions,
    })
}

const MISPLACED_ELSE: &str = "this `else` belongs to no `if`, `with` or `range`";

struct Parser<'a> {
    scanner: Scanner<'a>,
    functions: &'a dyn Functions,
    definitions: FxHashMap<Text, Rc<Template>>,
    names: FxHashMap<&'a [u8], Variable>,
    declared: Vec<Variable>,
    in_range: bool,
    depth: usize,
}

/// What ended a run of nodes, and where. The scanner stops right after the keyword.
enum Ending {
    Text,
    End(usize),
    Else(usize),
}

impl<'a> Parser<'a> {
    fn error_at(&self, at: usize, message: impl Into<String>) -> Error {
        Error::new(message).at(self.scanner.source, at)
    }

    fn nested<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.depth >= MAX_SYNTAX_DEPTH {
            let message =
                format!("blocks and parentheses are nested more than {MAX_SYNTAX_DEPTH} deep");
            return Err(self.scanner.error(message));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }

    fn nodes(&mut self) -> Result<(Vec<Node>, Ending), Error> {
        let mut nodes = Vec::new();
        loop {
            let (text, has_action) = self.scanner.text_before_action();
            if !text.is_empty() {
                nodes.push(Node::Text(text));
            }
            if !has_action {
                return Ok((nodes, Ending::Text));
            }
            if self.scanner.comment()? {
                continue;
            }
            self.scanner.skip_space();
            let at = self.scanner.at;
            match self.scanner.word() {
                b"end" => return Ok((nodes, Ending::End(at))),
                b"else" => return Ok((nodes, Ending::Else(at))),
                b"define" => self.define(at)?,
                keyword => nodes.push(self.action(keyword, at)?),
            }
        }
    }

    fn action(&mut self, keyword: &[u8], at: usize) -> Result<Node, Error> {
        match keyword {
            b"if" => self.nested(|parser| parser.choice("if", at)),
            b"with" => self.nested(|parser| parser.choice("with", at)),
            b"range" => self.nested(|parser| parser.range(at)),
            b"template" | b"block" => self.invocation(keyword == b"block", at),
            b"break" | b"continue" if !self.in_range => {
                Err(self.error_at(at, format!("`{}` is outside a `range`", keyword.as_bstr())))
            }
            b"break" => self.scanner.close("`break`").map(|()| Node::Break),
            b"continue" => self.scanner.close("`continue`").map(|()| Node::Continue),
            _ => {
                self.scanner.at = at;
                self.closed_pipeline(1).map(Node::Action)
            }
        }
    }

    /// Accepts only `end` as the ending of the block that opened at `at`.
    fn end(&mut self, ending: Ending, at: usize) -> Result<(), Error> {
        match ending {
            Ending::End(_) => self.scanner.close("`end`"),
            Ending::Else(at) => Err(self.error_at(at, MISPLACED_ELSE)),
            Ending::Text => Err(self.error_at(at, "this block has no `end`")),
        }
    }

    /// The `else` part of a block, if `ending` begins one, and the block's `end`.
    fn otherwise(&mut self, ending: Ending, at: usize) -> Result<Vec<Node>, Error> {
        let (nodes, ending) = match ending {
            Ending::Else(_) => {
                self.scanner.close("`else`")?;
                self.nodes()?
            }
            ending => (Vec::new(), ending),
        };
        self.end(ending, at).map(|()| nodes)
    }

    fn choice(&mut self, keyword: &str, at: usize) -> Result<Node, Error> {
        let (scope, mut arms) = (self.declared.len(), Vec::with_capacity(1));
        let ending = loop {
            let pipeline = self.closed_pipeline(1)?;
            let (body, ending) = self.nodes()?;
            arms.push(Arm { pipeline, body });
            self.scanner.skip_space();
            if !(matches!(ending, Ending::Else(_)) && self.scanner.eat_word(keyword)) {
                break ending;
            }
        };
        let otherwise = self.otherwise(ending, at)?;
        self.declared.truncate(scope);
        Ok(Node::Choice {
            arms,
            otherwise,
            sets_dot: keyword == "with",
        })
    }

    fn range(&mut self, at: usize) -> Result<Node, Error> {
        let scope = self.declared.len();
        let pipeline = self.closed_pipeline(2)?;
        let was_in_range = mem::replace(&mut self.in_range, true);
        let (body, ending) = self.nodes()?;
        self.in_range = was_in_range;
        let otherwise = self.otherwise(ending, at)?;
        self.declared.truncate(scope);
        Ok(Node::Range {
            arm: Arm { pipeline, body },
            otherwise,
        })
    }

    fn define(&mut self, at: usize) -> Result<(), Error> {
        if self.depth > 0 {
            return Err(self.error_at(
                at,
                "`define` cannot be inside a block; is an `end` missing?",
            ));
        }
        self.scanner.skip_space();
        let name = self.scanner.string()?;
        self.scanner.close("`define`")?;
        self.definition(name, at)
    }

    /// `template`, or `block`, which also defines what it calls.
    fn invocation(&mut self, defines: bool, at: usize) -> Result<Node, Error> {
        self.scanner.skip_space();
        let name = self.scanner.string()?;
        self.scanner.skip_space();
        let has_data = defines || !self.scanner.at_close();
        let data = has_data.then(|| self.pipeline(1)).transpose()?;
        self.scanner.close("`template`")?;
        if defines {
            self.definition(name.clone(), at)?;
        }
        Ok(Node::Template { at, name, data })
    }

    fn definition(&mut self, name: Text, at: usize) -> Result<(), Error> {
        let outer = (mem::take(&mut self.declared), mem::take(&mut self.in_range));
        let (body, ending) = self.nested(Self::nodes)?;
        (self.declared, self.in_range) = outer;
        self.end(ending, at)?;
        let template = Template {
            source: self.scanner.source.clone(),
            body,
            is_definition: true,
        };
        if self
            .definitions
            .get(&name)
            .is_none_or(|earlier| earlier.is_blank())
        {
            self.definitions.insert(name, Rc::new(template));
        } else if !template.is_blank() {
            return Err(self.error_at(
                at,
                format!("{:?} is defined twice in this file", name.as_bstr()),
            ));
        }
        Ok(())
    }

    fn closed_pipeline(&mut self, max_targets: usize) -> Result<Pipeline, Error> {
        let pipeline = self.pipeline(max_targets)?;
        self.scanner.close("an action").map(|()| pipeline)
    }

    fn at_pipeline_end(&self) -> bool {
        self.scanner.at_close() || self.scanner.peek() == Some(b')')
    }

    fn pipeline(&mut self, max_targets: usize) -> Result<Pipeline, Error> {
        self.scanner.skip_space();
        let at = self.scanner.at;
        let (targets, assigns) = self.targets(max_targets).unwrap_or_else(|| {
            self.scanner.at = at;
            (Vec::new(), false)
        });
        self.declared.extend(&targets);
        let mut commands = Vec::with_capacity(1);
        loop {
            self.scanner.skip_space();
            if self.at_pipeline_end() {
                break;
            }
            let command = self.command()?;
            let Operand { term, span, .. } = &command.head;
            let is_inert = matches!(term, Term::Dot | Term::Nil | Term::Constant(_));
            if !commands.is_empty() && is_inert && !command.head.has_fields() {
                return Err(self.error_at(span.start, "only a function can follow `|`"));
            }
            commands.push(command);
        }
        if commands.is_empty() {
            return Err(self.scanner.error("a value is missing"));
        }
        Ok(Pipeline {
            at,
            targets,
            assigns,
            commands,
        })
    }

    /// The `$a :=`, `$a =` or `$a, $b :=` that starts a pipeline.
    fn targets(&mut self, most: usize) -> Option<(Vec<Variable>, bool)> {
        let mut found = [Variable::ROOT; 2];
        for count in 1..=most {
            self.scanner.skip_space();
            found[count - 1] = self.scanner.eat("$").then(|| self.variable())?;
            self.scanner.skip_space();
            let assigns = self.scanner.eat("=");
            if assigns || self.scanner.eat(":=") {
                return Some((found[..count].into(), assigns));
            }
            self.scanner.eat(",").then_some(())?;
        }
        None
    }

    fn variable(&mut self) -> Variable {
        let fresh = Variable(self.names.len());
        *self.names.entry(self.scanner.word()).or_insert(fresh)
    }

    /// Also moves past the `|` that follows.
    fn command(&mut self) -> Result<Command, Error> {
        let (head, mut arguments) = (self.operand()?, Vec::new());
        loop {
            let spaced = self.scanner.skip_space();
            if self.scanner.eat("|") || self.at_pipeline_end() {
                return Ok(Command { head, arguments });
            }
            if !spaced {
                return Err(self.scanner.unexpected("an operand"));
            }
            arguments.push(self.operand()?);
        }
    }

    fn operand(&mut self) -> Result<Operand, Error> {
        let start = self.scanner.at;
        let term = self.term()?;
        let mut fields_at = self.scanner.at;
        if !matches!(term, Term::Nil | Term::Constant(_)) {
            self.scanner.fields();
        }
        if self.scanner.at == start {
            // A dot that begins no field.
            self.scanner.at += 1;
            fields_at += 1;
        }
        Ok(Operand {
            term,
            span: start..self.scanner.at,
            fields_at,
        })
    }

    fn term(&mut self) -> Result<Term, Error> {
        let at = self.scanner.at;
        match self.scanner.rest() {
            [b'.', b'0'..=b'9', ..] | [b'+' | b'-' | b'0'..=b'9', ..] => {
                self.scanner.number().map(Term::Constant)
            }
            [b'.', ..] => Ok(Term::Dot),
            [b'"' | b'`', ..] => Ok(Term::Constant(Value::Str(self.scanner.string()?))),
            [b'\'', ..] => self.scanner.character().map(Term::Constant),
            [b'$', ..] => {
                self.scanner.at += 1;
                let variable = self.variable();
                if variable != Variable::ROOT && !self.declared.contains(&variable) {
                    let name = self.scanner.text[at..self.scanner.at].as_bstr();
                    return Err(self.error_at(at, format!("the variable `{name}` is not defined")));
                }
                Ok(Term::Variable(variable))
            }
            [b'(', ..] => {
                self.scanner.at += 1;
                let pipeline = self.nested(|parser| parser.pipeline(1))?;
                match self.scanner.eat(")") {
                    true => Ok(Term::Group(Box::new(pipeline))),
                    false => Err(self.error_at(at, "this parenthesis is not closed")),
                }
            }
            _ => self.named(at),
        }
    }

    fn named(&mut self, at: usize) -> Result<Term, Error> {
        Ok(match self.scanner.word() {
            b"" => return Err(self.scanner.unexpected("an action")),
            b"nil" => Term::Nil,
            b"true" => Term::Constant(true.into()),
            b"false" => Term::Constant(false.into()),
            b"and" => Term::Function(Callee::And),
            b"or" => Term::Function(Callee::Or),
            b"include" => Term::Function(Callee::Include),
            b"tpl" => Term::Function(Callee::Tpl),
            name => match self.functions.function(name) {
                Some(signature) => Term::Function(Callee::Library(signature)),
                None => {
                    return Err(
                        self.error_at(at, format!("there is no function `{}`", name.as_bstr()))
                    );
                }
            },
        })
    }
}
