//! Generators, each of which gives sets of parameters.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::template::{Style, flatten, normalize};
use crate::application::{LOCAL_NAME, LOCAL_SERVER, fields};
use crate::data::{Strings, items, overlay, strings, typed};
use crate::files;
use crate::read::{Cluster, Reading};
use crate::selector::Selector;

/// A `matrix` or a `merge` may hold another, which may hold none.
const MOST_LEVELS: usize = 2;
const MOST_SETS: usize = 20_000;

fields! {
    struct List {
        elements: Vec<serde_json::Map<String, Value>>,
        elements_yaml: String,
        _template: IgnoredAny,
    }

    struct Clusters {
        selector: Selector,
        values: Strings,
        flat_list: bool,
        _template: IgnoredAny,
    }

    struct Combination {
        _generators: Vec<IgnoredAny>,
        merge_keys: Vec<String>,
        _template: IgnoredAny,
    }
}

pub enum Stop {
    Error(String),
    /// What the generator needs cannot be had.
    Lack(String),
}

impl From<String> for Stop {
    fn from(problem: String) -> Self {
        Self::Error(problem)
    }
}

pub type Sets = Result<Vec<Value>, Stop>;

pub struct Generating<'a, 'h> {
    pub reading: &'a mut Reading<'h>,
    pub style: Style,
    /// The set's own.
    pub namespace: &'a str,
    pub project: &'a str,
    /// For which there may be more sets than were made.
    pub lacks: Vec<String>,
}

impl Generating<'_, '_> {
    /// `field` is where `generator` is in the ApplicationSet.
    pub fn parameters(&mut self, generator: &Value, field: &str, level: usize) -> Sets {
        let entries = generator.as_object().into_iter().flatten();
        let kinds = Vec::from_iter(entries.filter(|it| it.0 != "selector" && !it.1.is_null()));
        let [(kind, body)] = kinds[..] else {
            return Err(format!("`{field}` must have exactly one generator").into());
        };
        let selector: Selector = typed(&generator["selector"], &format!("{field}.selector"))?;
        let field = &format!("{field}.{kind}");
        let mut sets = match kind.as_str() {
            "list" => self.list(typed(body, field)?)?,
            "clusters" => self.clusters(&typed(body, field)?)?,
            "git" => self.git(&typed(body, field)?)?,
            "matrix" | "merge" if level == MOST_LEVELS => {
                return Err(format!("`{field}` is nested too deeply").into());
            }
            "matrix" => {
                typed::<Combination>(body, field)?;
                self.matrix(items(&body["generators"]), field, level + 1)?
            }
            "merge" => {
                let keys = typed::<Combination>(body, field)?.merge_keys;
                self.merge(items(&body["generators"]), &keys, field, level + 1)?
            }
            _ => return Err(format!("the generator `{kind}` is not supported (`{field}`)").into()),
        };
        sets.retain(|it| selector.is_empty() || selector.matches(&flatten(it)));
        Ok(sets)
    }

    fn list(&self, list: List) -> Sets {
        let elements = list.elements.into_iter().map(Value::Object);
        let mut sets = Vec::from_iter(elements.map(|it| self.style.shaped(it)));
        for document in files::documents("elementsYaml", &list.elements_yaml)? {
            match document.value {
                Value::Array(more) if more.iter().all(Value::is_object) => sets.extend(more),
                _ => return Err("`elementsYaml` must be a list of maps".to_owned().into()),
            }
        }
        Ok(sets)
    }

    fn clusters(&mut self, generator: &Clusters) -> Sets {
        let (known, doubt) = self.reading.clusters(self.namespace);
        self.lacks.extend(doubt.map(|why| {
            format!("the list of clusters: the repository has no cluster Secret, and {why}")
        }));
        let describe = |name: &str, server: &str, project: &str| json!({"name": name, "nameNormalized": normalize(name), "server": server, "project": project});
        let of_secret = |it: &Cluster| {
            let mut set = describe(it.get("name"), it.get("server"), it.get("project"));
            set["metadata"] = json!({"labels": it.labels, "annotations": it.annotations});
            self.style.shaped(set)
        };
        let chosen = known
            .iter()
            .filter(|it| generator.selector.matches(&it.labels));
        let mut sets = Vec::from_iter(chosen.map(of_secret));
        if generator.selector.is_empty() && known.iter().all(|it| it.get("server") != LOCAL_SERVER)
        {
            sets.push(describe(LOCAL_NAME, LOCAL_SERVER, ""));
        }
        let sets = self.with_values(sets, &generator.values)?;
        Ok(match generator.flat_list {
            true => vec![json!({"clusters": sets})],
            false => sets,
        })
    }

    /// A generator's `values` may use its other parameters, but not each other.
    pub fn with_values(&mut self, mut sets: Vec<Value>, values: &Strings) -> Sets {
        for set in sets.iter_mut().filter(|_| !values.is_empty()) {
            let values = self
                .style
                .filler(self.reading.host, set)?
                .value(&json!(values))?;
            super::merge_entries(set, self.style.shaped(json!({"values": values})));
        }
        Ok(sets)
    }

    fn matrix(&mut self, generators: &[Value], field: &str, level: usize) -> Sets {
        let [first, second] = generators else {
            return Err(format!("`{field}` must have exactly two generators").into());
        };
        let (mut product, child) = (Vec::new(), |index| format!("{field}.generators[{index}]"));
        for one in self.parameters(first, &child(0), level)? {
            let second = self.style.fill_generator(self.reading.host, second, &one)?;
            for mut other in self.parameters(&second, &child(1), level)? {
                let differs =
                    |(key, value): &(String, String)| other.get(key).is_some_and(|it| it != value);
                if let Some((key, _)) = strings(&one)
                    .into_iter()
                    .find(differs)
                    .filter(|_| !self.style.is_go())
                {
                    return Err(format!("both generators of `{field}` set `{key}`").into());
                }
                overlay(&mut other, &one);
                product.push(other);
            }
            if product.len() > MOST_SETS {
                return Err(
                    format!("`{field}` gives more than {MOST_SETS} sets of parameters").into(),
                );
            }
        }
        Ok(product)
    }

    fn merge(&mut self, generators: &[Value], keys: &[String], field: &str, level: usize) -> Sets {
        if generators.len() < 2 || keys.is_empty() {
            return Err(format!("`{field}` needs `mergeKeys`, and two or more generators").into());
        }
        let key_of =
            |set: &Value| Value::from_iter(keys.iter().map(|it| set[it].clone())).to_string();
        let mut merged = Vec::new();
        for (index, generator) in generators.iter().enumerate() {
            let (field, known) = (format!("{field}.generators[{index}]"), self.lacks.len());
            let sets = self.parameters(generator, &field, level)?;
            let by_key = HashMap::<_, _>::from_iter(sets.iter().map(|it| (key_of(it), it)));
            if by_key.len() < sets.len() {
                return Err(format!("`{field}` gives two sets with the same `mergeKeys`").into());
            }
            if index == 0 {
                merged = sets;
                continue;
            }
            // Without an override, the apps would be wrong rather than missing.
            if let Some(lack) = self
                .lacks
                .drain(known..)
                .next()
                .filter(|_| !merged.is_empty())
            {
                return Err(Stop::Lack(lack));
            }
            for set in &mut merged {
                by_key
                    .get(&key_of(set))
                    .into_iter()
                    .for_each(|it| overlay(set, it));
            }
        }
        Ok(merged)
    }
}
