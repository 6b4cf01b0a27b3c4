//! The values that a state's templates see, in their layers.

use belay_gotemplate::value::{Map, Object, Value};
use belay_sdk::Failure;

use super::hcl;
use crate::Result;
use crate::files::{Files, IfMissing, Path};
use crate::node::Node;
use crate::values::{Merge, merge, merge_into};

/// Its maps are shared, and so never changed.
#[derive(Clone, Default)]
pub struct Environment {
    pub name: String,
    pub context: String,
    pub defaults: Map,
    pub values: Map,
    /// From the command line.
    pub set: Map,
}

impl Environment {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn under(&self, above: &Self) -> Self {
        Self {
            values: merge(&self.values, &above.values, Merge::Layers),
            set: merge(&self.set, &above.set, Merge::Indexed),
            ..self.clone()
        }
    }

    /// `.Values`.
    pub fn merged(&self) -> Map {
        let merged = merge(&self.defaults, &self.values, Merge::Layers);
        merge_into(&merged, &self.set, Merge::Indexed);
        merged
    }

    /// `.Environment`, with these as its `.Values`.
    pub fn object(&self, values: Map) -> Value {
        let fields = [
            ("Name", Value::text(&self.name)),
            ("KubeContext", Value::text(&self.context)),
            ("Values", values.into()),
        ];
        Object::record("environment.Environment", fields).into()
    }

    /// For a state or a file of its values. They are copies, as a template may change them.
    pub fn data(&self, namespace: &str, values: &Map) -> Result<Value> {
        let values = Value::from(values.deep_copy().map_err(Failure::new)?);
        let own = merge(&self.values, &self.set, Merge::Indexed).deep_copy();
        let fields = [
            ("Environment", self.object(own.map_err(Failure::new)?)),
            ("Namespace", Value::text(namespace)),
            ("Values", values.clone()),
            ("StateValues", values),
        ];
        Ok(Object::record("state.EnvironmentTemplateData", fields).into())
    }

    /// With what `state` adds to it.
    pub fn extended(&self, state: &Node, directory: &Path, files: &mut Files) -> Result<Self> {
        let (own, none) = (state.get("environments").get(&self.name), Node::default());
        let mut loader = Loader {
            environment: self,
            directory,
            missing: IfMissing::of(own, &none),
            files,
        };
        let (secrets, encrypted_hcl) =
            loader.secrets(own.get("secrets"), IfMissing::of(own, state))?;
        let values = loader.load(own.get("values").items(), is_fallback(own)?, encrypted_hcl)?;
        merge_into(&values, &secrets, Merge::Entries);
        let own_defaults = loader.load(own.get("defaults").items(), false, Vec::new())?;
        loader.missing = IfMissing::of(&none, &none);
        let defaults = loader.load(state.get("values").items(), false, Vec::new())?;
        let defaults = merge(&self.defaults, &defaults, Merge::Entries);
        merge_into(&defaults, &own_defaults, Merge::Entries);
        let context = Some(&*self.context).filter(|it| !it.is_empty());
        Ok(Self {
            context: context.unwrap_or(own.get("kubeContext").text()).into(),
            values: merge(&self.values, &values, Merge::Layers),
            defaults,
            ..self.clone()
        })
    }
}

/// Whether an earlier entry of the environment's `values` wins.
pub fn is_fallback(environment: &Node) -> Result<bool> {
    let strategy = environment.get("mergeStrategy");
    match strategy.text() {
        "" | "override" => Ok(false),
        "fallback" => Ok(true),
        _ => Err(strategy.error("`mergeStrategy` must be override or fallback")),
    }
}

pub struct Loader<'a, 'h> {
    /// What templates among the files see.
    pub environment: &'a Environment,
    pub directory: &'a Path,
    pub missing: IfMissing<'a>,
    pub files: &'a mut Files<'h>,
}

impl Loader<'_, '_> {
    /// Merges maps and files. HCL files come last, as they may refer to each other.
    pub fn load(
        &mut self,
        entries: &[Node],
        is_fallback: bool,
        mut in_hcl: Vec<Path>,
    ) -> Result<Map> {
        let add = |loaded: &mut Map, more: Map| match is_fallback {
            true => *loaded = merge(&more, loaded, Merge::Layers),
            false => merge_into(loaded, &more, Merge::Entries),
        };
        let mut loaded = Map::default();
        for entry in entries {
            if !entry.is_scalar() {
                add(&mut loaded, entry.values()?);
                continue;
            }
            for path in self.files.find(self.directory, entry, self.missing)? {
                if is_hcl(&path) {
                    in_hcl.push(path);
                    continue;
                }
                let data = match (path.is_template(), self.environment) {
                    (false, _) => Value::Nil,
                    (true, it) if is_fallback => {
                        it.data("", &merge(&loaded, &it.merged(), Merge::Entries))?
                    }
                    (true, it) => it.data("", &it.merged())?,
                };
                let values = self.files.rendered(&path, &data).and_then(|it| it.values());
                add(&mut loaded, values.map_err(|it| entry.blame(it))?);
            }
        }
        let texts = in_hcl.iter().map(|it| self.files.text(it));
        add(
            &mut loaded,
            hcl::values(&texts.collect::<Result<Vec<_>>>()?)?,
        );
        Ok(loaded)
    }

    /// The values of the YAML files, and the HCL files.
    fn secrets(&mut self, entries: &Node, missing: IfMissing) -> Result<(Map, Vec<Path>)> {
        let (secrets, mut in_hcl) = (Map::default(), Vec::new());
        for entry in entries.items() {
            for path in self.files.find(self.directory, entry, missing)? {
                if is_hcl(&path) {
                    in_hcl.push(path);
                    continue;
                }
                let values = self.files.text(&path).and_then(|it| it.values());
                merge_into(
                    &secrets,
                    &values.map_err(|it| entry.blame(it))?,
                    Merge::Entries,
                );
            }
        }
        Ok((secrets, in_hcl))
    }
}

fn is_hcl(path: &Path) -> bool {
    path.relative.to_ascii_lowercase().ends_with(".hcl")
}
