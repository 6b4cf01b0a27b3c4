//! Loads one state: its parts in order, each over its bases, and with the values of those before.

pub mod environment;
pub mod fields;
mod hcl;

use belay_gotemplate::value::Map;
use belay_sdk::Failure;

use crate::Result;
use crate::files::{Files, IfMissing, Path};
use crate::node::{Data, Node, Text};
use crate::options::{DEFAULT_ENVIRONMENT, Options};
use environment::{Environment, is_fallback};
use fields::{DEFAULTS, Lists, STATE};

const SEPARATOR: &str = "\n---\n";
const INHERITABLE: &str =
    "repositories, helmDefaults, commonLabels, apiVersions, kubeVersion, templates, environments";

pub struct State {
    pub path: Path,
    /// Where its relative paths start, and those of its bases.
    pub directory: Path,
    pub fields: Node,
    pub environment: Environment,
    /// `.Values`.
    pub values: Map,
}

/// What a state gets from outside.
#[derive(Clone, Default)]
pub struct Given {
    /// A parent's environment.
    pub inherited: Option<Environment>,
    /// The values of the command line, or of the parent's entry.
    pub overrides: Option<Environment>,
    /// A parent's other fields.
    pub fields: Node,
}

pub enum Loaded {
    State(Box<State>),
    /// It lacks the chosen environment. These are its `environments`.
    Skipped(Node),
}

struct Loader<'a, 'h> {
    directory: Path,
    overrides: Environment,
    options: &'a Options,
    files: &'a mut Files<'h>,
}

impl State {
    pub fn load(
        path: &Path,
        given: &Given,
        options: &Options,
        files: &mut Files,
    ) -> Result<Loaded> {
        let mut loader = Loader {
            directory: path.parent(),
            overrides: given.overrides.clone().unwrap_or_default(),
            options,
            files,
        };
        let start =
            (given.inherited.clone()).unwrap_or_else(|| Environment::named(&options.environment));
        let (mut fields, environment) = loader.file(path, start, false)?;
        let is_given_values = given.inherited.is_some() || given.overrides.is_some();
        let has_none = fields.get("environments").entries().next().is_none();
        if loader.lacks_environment(&fields)
            || has_none && !is_given_values && options.environment != DEFAULT_ENVIRONMENT
        {
            return Ok(Loaded::Skipped(fields.take("environments")));
        }
        inherit(&mut fields, &given.fields);
        for (key, flag, value) in [
            ("namespace", "-n", &options.namespace),
            ("kubeContext", "--context", &options.context),
        ] {
            let own = fields.get(key);
            if !value.is_empty() && !["", value].contains(&own.text()) {
                return Err(own.error(format!("the state sets `{key}`, so {flag} cannot be used")));
            }
            if !value.is_empty() {
                fields.set(key, fields.with_text(value));
            }
        }
        Ok(Loaded::State(Box::new(Self {
            path: path.clone(),
            directory: loader.directory,
            values: environment.merged(),
            fields,
            environment,
        })))
    }

    /// What the states of an entry of `helmfiles` get from this one.
    pub fn gift(&self, entry: &Node, files: &mut Files) -> Result<Given> {
        let mut given = Given::default();
        for key in entry.get("inherits").items() {
            match key.text() {
                "environments" => given.inherited = Some(self.environment.clone()),
                name if INHERITABLE.split(", ").any(|it| it == name) => {
                    given.fields.set(name, self.fields.get(name).clone());
                }
                _ => return Err(key.error(format!("`inherits` takes only these: {INHERITABLE}"))),
            }
        }
        if let entries @ [_, ..] = entry.get("values").items() {
            let (environment, none) =
                (&Environment::named(&self.environment.name), Node::default());
            let mut loader = environment::Loader {
                environment,
                directory: &self.directory,
                missing: IfMissing::of(&none, &none),
                files,
            };
            given.overrides = Some(Environment {
                values: loader.load(entries, false, Vec::new())?,
                ..Environment::default()
            });
        }
        Ok(given)
    }
}

/// The child's own values win, and of two repositories with one name the later counts.
fn inherit(own: &mut Node, parent: &Node) {
    for (key, value) in parent.entries() {
        let mut merged = Node::default();
        if key == "helmDefaults" {
            merged = value.clone();
            DEFAULTS.merge(&mut merged, own.take(key), Lists::Replace);
            own.set(key, merged);
            continue;
        }
        let mut child = Node::default();
        merged.set(key, value.clone());
        child.set(key, own.take(key));
        STATE.merge(&mut merged, child, Lists::Append);
        own.set(key, merged.take(key));
    }
}

impl Loader<'_, '_> {
    fn lacks_environment(&self, state: &Node) -> bool {
        let (mut names, wanted) = (
            state.get("environments").entries().peekable(),
            &self.options.environment,
        );
        names.peek().is_some() && wanted != DEFAULT_ENVIRONMENT && names.all(|it| it.0 != wanted)
    }

    fn file(
        &mut self,
        path: &Path,
        mut environment: Environment,
        is_base: bool,
    ) -> Result<(Node, Environment)> {
        let Text { file, text, .. } = self.files.text(path)?;
        let text = text.replace("\r\n", "\n");
        check_order(&file, &text)?;
        let (mut whole, mut lines_before) = (Node::default(), 0);
        let mut parts = text.split(SEPARATOR).peekable();
        while let Some(part) = parts.next() {
            // With the blank lines, errors name the file's own.
            let mut source = Text::plain(&file, "\n".repeat(lines_before) + part);
            lines_before += part.matches('\n').count() + 2;
            let seen = environment.under(&self.overrides);
            if path.is_template() || self.options.renders_yaml {
                let data = seen.data(&self.options.namespace, &seen.merged())?;
                source = self.files.render(source, &self.directory, &data)?;
            }
            let own = parse(&source, path)?;
            let state = match (own.get("bases").items(), is_base) {
                ([], _) => own,
                (_, false) => self.over_bases(own, &seen)?,
                (_, true) => {
                    return Err(own
                        .get("bases")
                        .error("a base cannot have `bases` of its own"));
                }
            };
            // The values of a base are loaded with the part that names it.
            if !is_base || parts.peek().is_some() {
                environment = seen.extended(&state, &self.directory, self.files)?;
            }
            STATE.merge(&mut whole, state, Lists::Replace);
            // The next part may need values that only a known environment has.
            if !is_base && self.lacks_environment(&whole) {
                break;
            }
        }
        Ok((whole, environment))
    }

    fn over_bases(&mut self, own: Node, environment: &Environment) -> Result<Node> {
        let (mut merged, none) = (Node::default(), Node::default());
        for entry in own.get("bases").items() {
            for path in self
                .files
                .find(&self.directory, entry, IfMissing::of(&none, &none))?
            {
                let base = self.file(&path, environment.clone(), true);
                add_layer(&mut merged, base.map_err(|it| entry.blame(it))?.0)?;
            }
        }
        add_layer(&mut merged, own)?;
        Ok(merged)
    }
}

fn parse(source: &Text, path: &Path) -> Result<Node> {
    let mut state = Node::default();
    for document in source.documents() {
        let checked = document.and_then(|it| STATE.check(&it, "a state").map(|()| it));
        let document = checked.map_err(|mut failure| {
            if !path.is_template()
                && source.text.contains("{{")
                && !failure.message.contains(".gotmpl")
            {
                failure.message += "; if the file is a template, end its name in .gotmpl";
            }
            failure
        })?;
        STATE.merge(&mut state, document, Lists::Append);
    }
    Ok(state)
}

/// Unlike in a merge of parts, an environment that both have gets the values of both.
fn add_layer(below: &mut Node, mut above: Node) -> Result<()> {
    let (mut environments, more) = (below.take("environments"), above.take("environments"));
    for (name, new) in more.entries() {
        let old = environments.take(name);
        let mut merged = old.clone();
        let given = new.entries().filter(|it| !it.1.is_null());
        given.for_each(|(key, value)| merged.set(key, value.clone()));
        for key in ["values", "secrets", "defaults"] {
            let mut lists = [old.get(key).items(), new.get(key).items()];
            if key == "values" && is_fallback(&merged)? {
                lists.reverse();
            }
            merged.set(key, new.with(Data::List(lists.concat())));
        }
        environments.set(name, merged);
    }
    STATE.merge(below, above, Lists::Append);
    below.set("environments", more.with(environments.data));
    Ok(())
}

/// A part does not see its own values, so releases beside their environments would be rendered without them.
fn check_order(file: &str, text: &str) -> Result<()> {
    let (mut has_keys, mut has_releases, mut part_has_environments) = (false, false, false);
    for (line, number) in text.lines().zip(1..) {
        part_has_environments &= line.trim_end() != "---";
        let key = line.split_once(':').map_or("", |it| it.0);
        has_keys |= !line.trim().is_empty()
            && !line.trim_start().starts_with('#')
            && line.trim_end() != "---";
        let problem = match key {
            "environments" | "bases" if has_releases => {
                format!("`{key}` must come before `releases`")
            }
            "releases" if part_has_environments => {
                "`environments` and `releases` cannot be in one part; put a line `---` between them"
                    .into()
            }
            _ => {
                has_releases |= key == "releases";
                part_has_environments |= key == "environments";
                continue;
            }
        };
        return Err(Failure::new(problem).at(file, number));
    }
    match has_keys {
        true => Ok(()),
        false => Err(Failure::new("the state is empty").at(file, 1)),
    }
}
