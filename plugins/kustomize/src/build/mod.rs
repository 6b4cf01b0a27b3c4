//! Builds a kustomization: gathers its resources and bases, generates, applies its
//! components, then transforms.

mod builtins;
mod own_fields;

use std::rc::Rc;

use belay_sdk::Failure;

use crate::charts::Releases;
use crate::fields::{FieldConfig, Purpose};
use crate::files::{Directory, Files, Found};
use crate::kustomization::Kustomization;
use crate::provenance::{BuildMetadata, Origin};
use crate::resource::{Resource, read_objects};
use crate::resources::Resources;
use crate::schema::Schema;
use crate::setting::{Document, Rigour, Setting};
use crate::source::Source;
use crate::transform::references;
use crate::transform::vars::Vars;
use crate::yaml::Duplicates;
use crate::{Result, hash};

const MAX_DEPTH: usize = 64;

/// What a kustomization hands to the one that lists it.
struct Built {
    resources: Resources,
    config: FieldConfig,
    vars: Vars,
}

pub struct Builder<'a, 'h> {
    files: &'a mut Files<'h>,
    releases: &'a mut Releases,
    /// For charts: that of the nearest kustomization being built that has one.
    namespace: String,
    schema: Rc<Schema>,
    default_config: FieldConfig,
    metadata: BuildMetadata,
    /// The directories being built, outermost first.
    stack: Vec<Directory>,
}

impl<'a, 'h> Builder<'a, 'h> {
    pub fn new(
        files: &'a mut Files<'h>,
        releases: &'a mut Releases,
        top: &Kustomization,
    ) -> Result<Self> {
        let schema = Rc::new(Schema::new());
        schema.configure(top.get("openapi"), files, &top.directory)?;
        Ok(Self {
            files,
            releases,
            namespace: String::new(),
            schema,
            default_config: FieldConfig::new(),
            metadata: BuildMetadata::parse(top.get("buildMetadata"))?,
            stack: Vec::new(),
        })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// `given` joins the kustomization's resources, ahead of them.
    pub fn run(mut self, top: &Kustomization, given: Vec<Resource>) -> Result<Vec<Resource>> {
        let mut built = self.start();
        given
            .into_iter()
            .try_for_each(|resource| built.resources.add(resource))?;
        self.build(top, &mut built)?;

        let Built {
            mut resources,
            config,
            vars,
        } = built;
        hash::add_suffixes(&mut resources, &top.root().place())?;
        references::update(&mut resources, &config)?;
        vars.resolve(&mut resources, &config.specs(&Purpose::Vars))?;
        resources.check_unique()?;
        let mut resources = resources.into_vec();
        resources
            .iter_mut()
            .for_each(|resource| self.metadata.record(resource));
        Ok(resources)
    }

    fn start(&self) -> Built {
        Built {
            resources: Resources::new(&self.schema),
            config: self.default_config.emptied(),
            vars: Vars::default(),
        }
    }

    fn build(&mut self, kustomization: &Kustomization, built: &mut Built) -> Result<()> {
        let here = &kustomization.directory;
        self.stack.push(here.clone());
        let outer_namespace = self.namespace.clone();
        match kustomization.get("namespace").text()? {
            "" => {}
            own => self.namespace = own.into(),
        }
        for entry in kustomization.items_of_both("resources", "bases")? {
            self.add_entry(here, entry, built)?;
        }
        let (mut config, files) = (
            self.default_config.clone(),
            kustomization.get("configurations"),
        );
        for entry in files.items()? {
            let file = Document::parse(self.files.source(here, entry)?)?;
            config.add_configuration(file.root(Rigour::Strict))?;
        }
        (built.config.absorb(config)).map_err(|problem| files.error(problem))?;
        for entry in kustomization.get("crds").items()? {
            let file = Document::parse(self.files.source(here, entry)?)?;
            built.config.add_definitions(file.root(Rigour::Lenient))?;
        }
        self.generate(kustomization, &mut built.resources)?;
        self.run_generator_files(kustomization, &mut built.resources)?;
        for entry in kustomization.get("components").items()? {
            match self.find(here, entry)? {
                Found::Directory(directory) => self.descend(directory, entry, true, built)?,
                Found::File(_) => return Err(entry.error("a component must be a directory")),
            }
        }
        self.transform(kustomization, built)?;
        self.run_transformer_files(kustomization, &mut built.resources)?;
        for entry in kustomization.get("vars").items()? {
            built.vars.declare(&mut built.resources, entry)?;
        }
        self.stack.pop();
        self.namespace = outer_namespace;
        Ok(())
    }

    fn find(&mut self, from: &Directory, entry: Setting) -> Result<Found> {
        (self.files.find(from, entry.required()?)).map_err(|problem| entry.error(problem))
    }

    /// Adds a file's objects, or what a base builds.
    fn add_entry(&mut self, from: &Directory, entry: Setting, built: &mut Built) -> Result<()> {
        let via_entry = |failure| entry.place().led_to(failure);
        let directory = match self.find(from, entry)? {
            Found::Directory(directory) => directory,
            Found::File(source) => {
                let origin = from.origin.join(entry.text()?);
                return self
                    .add_objects(&source, origin, &mut built.resources)
                    .map_err(via_entry);
            }
        };
        let mut base = self.start();
        self.descend(directory, entry, false, &mut base)?;
        for resource in base.resources.into_vec() {
            built.resources.add(resource).map_err(via_entry)?;
        }
        built
            .config
            .absorb(base.config)
            .map_err(|problem| entry.error(problem))?;
        built.vars.absorb(base.vars).map_err(via_entry)
    }

    fn add_objects(
        &self,
        source: &Rc<Source>,
        origin: Origin,
        resources: &mut Resources,
    ) -> Result<()> {
        let origin = Rc::new(origin);
        for body in read_objects(source, Duplicates::Refuse)? {
            let place = source.place(body.layout.line);
            resources.add(Resource::new(body, place, origin.clone(), &self.schema))?;
        }
        Ok(())
    }

    /// Builds the base or the component that `entry` names.
    fn descend(
        &mut self,
        directory: Directory,
        entry: Setting,
        as_component: bool,
        built: &mut Built,
    ) -> Result<()> {
        self.check_descent(&directory)
            .map_err(|problem| entry.error(problem))?;
        let via_entry = |failure: Failure| entry.place().led_to(failure);
        let (source, file_name) = self
            .files
            .kustomization(&directory)
            .map_err(|problem| entry.error(problem))?;
        let kustomization =
            Kustomization::parse(source, file_name, directory).map_err(via_entry)?;
        let name = &kustomization.directory.name;
        match (kustomization.is_component, as_component) {
            (true, false) => {
                return Err(entry.error(format!(
                    "`{name}` is a Component; list it under `components`"
                )));
            }
            (false, true) => {
                return Err(entry.error(format!(
                    "`{name}` is not a Component; list it under `resources`"
                )));
            }
            _ => {}
        }
        kustomization.check_not_empty().map_err(via_entry)?;
        (self.schema.configure(
            kustomization.get("openapi"),
            self.files,
            &kustomization.directory,
        ))
        .map_err(via_entry)?;
        self.build(&kustomization, built).map_err(via_entry)
    }

    fn check_descent(&self, directory: &Directory) -> Result<(), String> {
        let name = directory.name.as_str();
        if let Some(start) = self
            .stack
            .iter()
            .position(|open| open.path == directory.path)
        {
            let names = self.stack.iter().skip(start).map(|open| open.name.as_str());
            let cycle: Vec<_> = names.chain([name]).collect();
            return Err(format!(
                "these kustomizations form a cycle: {}",
                cycle.join(" → ")
            ));
        }
        if let Some(inner) = self
            .stack
            .iter()
            .find(|open| directory.contains(&open.path))
        {
            let inner = &inner.name;
            return Err(format!(
                "`{name}` contains `{inner}`, which Kustomize counts as a cycle; move the base beside it"
            ));
        }
        if self.stack.len() >= MAX_DEPTH {
            return Err(format!(
                "bases nest deeper than the limit of {MAX_DEPTH} levels"
            ));
        }
        Ok(())
    }

    /// Notes that a transformer has run, if the top kustomization wants to know.
    fn record(
        &self,
        resources: &mut Resources,
        cause: Setting,
        origin: impl FnOnce() -> Rc<Origin>,
    ) -> Result<()> {
        if !self.metadata.transformations {
            return Ok(());
        }
        let origin = origin();
        resources.edit_all(&cause.place(), |resource| {
            resource.history.transformers.push(origin.clone());
            Ok(())
        })
    }
}
