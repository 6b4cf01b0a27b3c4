//! Fills parameters into a template, one string at a time.

use belay_gotemplate::codec::{json, yaml_read};
use belay_gotemplate::format;
use belay_gotemplate::functions::{
    Call, Extension, Function, Library, Outcome, fixed, text, variadic,
};
use belay_gotemplate::template::{Engine, Param, Source};
use belay_gotemplate::time::Time;
use belay_gotemplate::value::{Map, Value as GoValue};
use belay_sdk::Failure;
use belay_sdk::template::Host;
use serde_json::Value;

use crate::Result;
use crate::data::Strings;

const MAX_NAME: usize = 253;
const MAX_SLUG: usize = 50;

const FUNCTIONS: &[Function] = &[
    fixed("normalize", &[Param::Str], |c| text(normalize(&c.str(0)))),
    variadic("slugify", &[Param::Any], slugify),
    // Unlike Helm's, these fail on a text that they cannot read.
    fixed("fromYaml", &[Param::Str], |c| {
        from_yaml(c, Map::default().into())
    }),
    fixed("fromYamlArray", &[Param::Str], |c| {
        from_yaml(c, GoValue::list([]))
    }),
    // The reader must give the same answer in each round.
    variadic("now", &[Param::Any], |_| {
        Err("`now` is not supported in an ApplicationSet".into())
    }),
];

#[derive(Clone, Copy)]
pub enum Style {
    /// `{{a.b}}` is one key, and stays as it is if there is none.
    Flat,
    Go {
        is_strict: bool,
    },
}

pub enum Filler<'a> {
    Flat(&'a Value),
    Go(Box<Engine<Library<'a>>>, GoValue),
}

/// A name that Kubernetes takes.
pub fn normalize(name: &str) -> String {
    let is_valid = |it: &char| it.is_ascii_lowercase() || it.is_ascii_digit() || *it == '.';
    let name = name.to_lowercase();
    let valid = name
        .chars()
        .map(|it| Some(it).filter(is_valid).unwrap_or('-'));
    String::from_iter(valid.take(MAX_NAME))
        .trim_matches(['-', '.'])
        .into()
}

/// `slugify [LENGTH [KEEPS_WORDS]] NAME`.
fn slugify(call: &mut Call) -> Outcome {
    let usage = "`slugify` takes a length, a boolean and a name, of which only the name is needed";
    let (name, settings) = call.arguments.split_last().ok_or(usage)?;
    let (length, keeps_words) = match settings {
        [] => (MAX_SLUG, true),
        [GoValue::Int(length, _)] => (*length as usize, true),
        [GoValue::Int(length, _), GoValue::Bool(keeps_words)] => (*length as usize, *keeps_words),
        _ => return Err(usage.into()),
    };
    let name = normalize(&String::from_utf8_lossy(name.as_text().ok_or(usage)?));
    let slug = Vec::from_iter(name.split(['-', '.']).filter(|it| !it.is_empty())).join("-");
    if length == 0 || slug.len() <= length {
        return text(slug);
    }
    let end = slug[..=length].rfind('-').filter(|_| keeps_words);
    text(&slug[..end.unwrap_or(length)])
}

fn from_yaml(call: &Call, empty: GoValue) -> Outcome {
    match yaml_read::first_document(call.bytes(0)).map_err(|it| it.message)? {
        GoValue::Nil => Ok(empty),
        value if value.kind_name() == empty.kind_name() => Ok(value),
        _ => Err(format!("the text is no {}", empty.kind_name())),
    }
}

/// Each scalar as Go prints it, under its keys and indexes with dots between.
pub fn flatten(value: &Value) -> Strings {
    fn add(flat: &mut Strings, prefix: &str, value: &Value) {
        let mut below = |key: &str, child| add(flat, &format!("{prefix}{key}."), child);
        let printed = match value {
            Value::Object(map) => return map.iter().for_each(|(key, it)| below(key, it)),
            Value::Array(all) => {
                return (0..)
                    .zip(all)
                    .for_each(|(at, it)| below(&format!("{at}"), it));
            }
            Value::String(text) => text.clone(),
            Value::Null => "<nil>".into(),
            other => {
                let printed = go_value(other).and_then(|it| format::to_text(&it));
                printed.map_or(other.to_string(), |it| String::from_utf8_lossy(&it).into())
            }
        };
        flat.insert(prefix.strip_suffix('.').unwrap_or(prefix).into(), printed);
    }
    let mut flat = Strings::new();
    add(&mut flat, "", value);
    flat
}

fn go_value(value: &Value) -> Result<GoValue> {
    json::read(value.to_string().as_bytes()).map_err(|it| it.message)
}

impl Style {
    pub fn new(is_go: bool, options: &[String]) -> Result<Self> {
        if !is_go {
            return Ok(Self::Flat);
        }
        let is_strict = options.iter().try_fold(false, |_, it| match it.as_str() {
            "missingkey=error" => Ok(true),
            "missingkey=default" | "missingkey=invalid" | "missingkey=zero" => Ok(false),
            other => Err(format!("`{other}` is none of the `goTemplateOptions`")),
        });
        is_strict.map(|is_strict| Self::Go { is_strict })
    }

    pub fn is_go(self) -> bool {
        matches!(self, Self::Go { .. })
    }

    /// Nested parameters, as templates of this style name them.
    pub fn shaped(self, parameters: Value) -> Value {
        match self {
            Self::Flat => Value::from_iter(flatten(&parameters)),
            Self::Go { .. } => parameters,
        }
    }

    /// Its `values` may use parameters that only the generator itself will give.
    pub fn fill_generator(
        self,
        host: &mut dyn Host,
        generator: &Value,
        parameters: &Value,
    ) -> Result<Value> {
        let mut filled = self
            .filler(host, parameters)?
            .all_but(generator, &["values", "template"])?;
        let strict = if self.is_go() {
            Self::Go { is_strict: true }
        } else {
            self
        };
        strict.filler(host, parameters)?.known_values(&mut filled);
        Ok(filled)
    }

    pub fn filler<'a>(self, host: &'a mut dyn Host, parameters: &'a Value) -> Result<Filler<'a>> {
        let Self::Go { is_strict } = self else {
            return Ok(Filler::Flat(parameters));
        };
        let extension = Extension {
            functions: FUNCTIONS,
            state: Box::new(()),
        };
        let epoch = || Time::from_seconds(0);
        let library = Library::new(host, epoch()?, epoch()?, extension);
        let engine = if is_strict {
            Engine::strict(library)
        } else {
            Engine::plain(library)
        };
        Ok(Filler::Go(engine.into(), go_value(parameters)?))
    }
}

impl Filler<'_> {
    pub fn text(&mut self, template: &str) -> Result<String> {
        match self {
            _ if !template.contains("{{") => Ok(template.into()),
            Self::Flat(parameters) => Ok(fill_flat(template, parameters)),
            Self::Go(engine, data) => {
                let source = Source {
                    file: None,
                    text: template.as_bytes().into(),
                };
                let filled = engine
                    .add(template, source)
                    .and_then(|()| engine.render(template, data.clone()));
                let (text, _) = filled.map_err(|error| {
                    let Failure { message, trace, .. } = error.into();
                    let action = trace.into_iter().find_map(|it| it.text);
                    format!(
                        "in the template `{}`: {message}",
                        action.as_deref().unwrap_or("{{")
                    )
                })?;
                Ok(String::from_utf8_lossy(&text).into())
            }
        }
    }

    /// Each key and each string of it.
    pub fn value(&mut self, template: &Value) -> Result<Value> {
        self.all_but(template, &[])
    }

    fn all_but(&mut self, template: &Value, left: &[&str]) -> Result<Value> {
        match template {
            Value::String(text) => self.text(text).map(Into::into),
            Value::Array(items) => items.iter().map(|it| self.all_but(it, left)).collect(),
            Value::Object(map) => {
                let entries = map.iter().map(|(key, value)| {
                    let value = match key.as_str() {
                        key if left.contains(&key) => value.clone(),
                        "elements" => self.value(value)?,
                        _ => self.all_but(value, left)?,
                    };
                    Ok((self.text(key)?, value))
                });
                entries.collect()
            }
            other => Ok(other.clone()),
        }
    }

    /// Those of a generator's `values` that it has the parameters for.
    fn known_values(&mut self, generator: &mut Value) {
        for body in generator
            .as_object_mut()
            .into_iter()
            .flat_map(|it| it.values_mut())
        {
            let values = body.get_mut("values").and_then(Value::as_object_mut);
            for value in values.into_iter().flat_map(|it| it.values_mut()) {
                *value = self.value(value).unwrap_or(value.take());
            }
            let nested = body.get_mut("generators").and_then(Value::as_array_mut);
            nested
                .into_iter()
                .flatten()
                .for_each(|it| self.known_values(it));
        }
    }
}

fn fill_flat(mut template: &str, parameters: &Value) -> String {
    let mut filled = String::new();
    while let Some((before, rest)) = template.split_once("{{")
        && let Some((tag, after)) = rest.split_once("}}")
    {
        match parameters[tag.trim()].as_str() {
            Some(value) => filled.extend([before, value]),
            None => filled.extend([before, "{{", tag, "}}"]),
        }
        template = after;
    }
    filled + template
}
