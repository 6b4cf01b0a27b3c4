//! Turns an Application's sources into one tree of files, and the steps that render it.

use belay_go::path;
use belay_sdk::template::EntryKind;
use serde_json::{Value, json};

use super::repositories::{Opened, Repository};
use super::variables::Variables;
use super::{Reading, helm};
use crate::Result;
use crate::application::{Directory, Helm, Kustomize, Source, Spec};
use crate::data::{merge_patch, or, text, typed};
use crate::files::{self, KUSTOMIZATIONS, join, within};
use crate::render::{Part, Task};
use crate::set::normalize;

/// In the app's tree, for what one step leaves to a later one.
const SCRATCH: &str = ".argocd-scratch";
const PREVIOUS: &str = "-";

/// All steps but the last, which puts the `parts` together.
#[derive(Default)]
pub struct Recipe {
    pub sources: Vec<Value>,
    pub steps: Vec<Value>,
    pub parts: Vec<Part>,
    pub logins: Vec<Value>,
    pub references: Vec<Value>,
    pub lacks: Vec<String>,
}

/// A source, and the place of its repository in the app's tree.
pub struct Placed {
    pub source: Source,
    written: Value,
    repository: Repository,
    mount: String,
}

enum Renderer {
    Helm(Box<Helm>),
    Kustomize(Box<Kustomize>),
    Plain(Directory),
}

pub struct Builder<'a, 'h> {
    pub reading: &'a mut Reading<'h>,
    pub app: &'a str,
    /// The Application's own.
    pub namespace: &'a str,
    pub spec: &'a Spec,
    pub sources: &'a [Placed],
    pub recipe: Recipe,
}

/// The sandbox keeps a build in its repository, so nothing is lost by lifting the restrictor, as `argocd-cm` may.
pub fn kustomize_step(paths: &[&str]) -> Value {
    json!({"name": "kustomize", "paths": paths, "options": ["loadRestrictor=LoadRestrictionsNone"]})
}

pub fn place(spec: &Spec) -> Result<Vec<Placed>> {
    let several = spec.sources.iter().enumerate();
    let mut given = Vec::from_iter(several.map(|(at, it)| (format!("spec.sources[{at}]"), it)));
    if given.is_empty() {
        let only = spec.source.as_ref().ok_or("it has no `source`")?;
        given.push(("spec.source".into(), only));
    }
    let mut all = Vec::<Placed>::new();
    for (field, written) in given {
        let source: Source = typed(written, &field)?;
        if source.url.trim().is_empty() {
            return Err(format!("`{field}` has no `repoURL`"));
        }
        let repository = Repository::new(&source.url, &source.target_revision, &source.chart);
        // Edits to a kustomization are for one source alone.
        let is_shared = |it: &&Placed| {
            it.repository == repository
                && it.source.kustomize.is_none()
                && source.kustomize.is_none()
        };
        let name = or(&source.chart, source.url.trim_end_matches(".git"));
        let mut mount = or(&normalize(path::base(name)), "source").to_owned();
        if let Some(shared) = all.iter().find(is_shared) {
            mount.clone_from(&shared.mount);
        } else if all.iter().any(|it| it.mount == mount) {
            mount = format!("{mount}_{}", all.len());
        }
        let written = written.clone();
        all.push(Placed {
            source,
            written,
            repository,
            mount,
        });
    }
    // Then files are named as in the repository.
    if all
        .iter()
        .all(|it| it.mount == all[0].mount && it.source.chart.is_empty())
    {
        all.iter_mut().for_each(|it| it.mount.clear());
    }
    Ok(all)
}

impl<'a> Builder<'a, '_> {
    pub fn build(mut self) -> Result<Recipe> {
        for placed in self.sources {
            let (source, project) = (&placed.source, &self.spec.project);
            let access =
                self.reading
                    .access(&placed.repository, &placed.mount, project, self.namespace);
            if !self.recipe.sources.contains(&access.source) {
                self.recipe.sources.push(access.source);
                self.recipe.logins.extend(access.login);
                self.recipe.references.extend(access.secret);
            }
            let has_path = source.path.as_ref().is_some_and(|it| !it.is_empty());
            if has_path || !source.chart.is_empty() || source.reference.is_empty() {
                self.add(placed)?;
            }
        }
        Ok(self.recipe)
    }

    fn open(&mut self, placed: &Placed) -> Result<Opened> {
        (self.reading).open(&placed.repository, &self.spec.project, self.namespace)
    }

    fn add(&mut self, placed: &'a Placed) -> Result<()> {
        let (mut source, mut directory, mut found) = (placed.source.clone(), String::new(), None);
        let is_chart = !source.chart.is_empty();
        // A chart is fetched here only if its version is asked for.
        let wanted = !is_chart || placed.written.to_string().contains("ARGOCD_APP_REVISION");
        let opened = match wanted.then(|| self.open(placed)).transpose() {
            Ok(opened) => opened,
            // The app fails or lacks it in the same way, when its turn comes.
            Err(why) => {
                self.recipe
                    .lacks
                    .push(format!("what {} holds: {why}", source.url));
                return Ok(());
            }
        };
        if let Some(Opened { path: root, .. }) = opened.clone().filter(|_| !is_chart) {
            directory = within("", source.path.as_deref().unwrap_or_default())?;
            if files::kind_of(self.reading.host, &join(&root, &directory))?
                != Some(EntryKind::Directory)
            {
                return Err(format!("its repository has no directory `{directory}`"));
            }
            source = self.overridden(placed, &root, &directory)?;
            found = Some(join(&root, &directory));
        }
        let variables = Variables {
            app: self.app,
            namespace: &self.spec.destination.namespace,
            project: &self.spec.project,
            source: &placed.source,
            revision: opened
                .as_ref()
                .and_then(|it| it.revision(is_chart))
                .map(Into::into),
            lacks_revision: false.into(),
        };
        let in_tree = join(&placed.mount, &directory);
        match self.renderer(source, found.as_deref())? {
            Renderer::Plain(options) => self.recipe.parts.push(Part::Plain {
                directory: in_tree,
                options,
            }),
            Renderer::Kustomize(edits) => self.add_kustomization(*edits, &in_tree, &variables),
            Renderer::Helm(helm) => self.add_chart(*helm, placed, &directory, &variables)?,
        }
        if variables.lacks_revision.get() {
            let lack =
                "the value of $ARGOCD_APP_REVISION, as a directory stands for its repository";
            self.recipe.lacks.push(lack.into());
        }
        Ok(())
    }

    /// With the `.argocd-source` files of its directory, which cannot move it.
    fn overridden(&mut self, placed: &Placed, root: &str, directory: &str) -> Result<Source> {
        let (mut written, mut source) = (placed.written.clone(), placed.source.clone());
        for suffix in [String::new(), format!("-{}", self.app)] {
            let file = join(directory, &format!(".argocd-source{suffix}.yaml"));
            if files::kind_of(self.reading.host, &join(root, &file))?.is_some() {
                let text = files::text(self.reading.host, root, &file)?;
                for patch in files::documents(&file, &text)? {
                    merge_patch(&mut written, &patch.value);
                }
                source = typed(&written, "").map_err(|problem| format!("{file}: {problem}"))?;
            }
        }
        Ok(source)
    }

    /// `directory` is the source's, unless that is a packed chart.
    fn renderer(&mut self, source: Source, directory: Option<&str>) -> Result<Renderer> {
        if let Some(plugin) = &source.plugin {
            let name = or(text(plugin, "/name"), "plugin");
            return Err(format!(
                "config management plugins are not supported, and it uses `{name}`"
            ));
        }
        // Argo CD drops a block that says nothing.
        let mut named = Vec::from_iter(source.helm.map(Box::new).map(Renderer::Helm));
        let edits = source.kustomize.filter(|it| *it != Kustomize::default());
        named.extend(edits.map(Box::new).map(Renderer::Kustomize));
        let says_nothing = |it: &Directory| {
            let mut jsonnet = it._jsonnet.as_object().into_iter().flatten();
            !it.recurse
                && it.include.is_empty()
                && it.exclude.is_empty()
                && jsonnet.next().is_none()
        };
        named.extend(
            source
                .directory
                .filter(|it| !says_nothing(it))
                .map(Renderer::Plain),
        );
        if named.len() > 1 {
            return Err("a source may have only one of `helm`, `kustomize` and `directory`".into());
        }
        let mut has = |names: &[&str]| match directory {
            Some(it) => files::first_of(self.reading.host, it, names).map(|it| it.is_some()),
            None => Ok(false),
        };
        Ok(match named.pop() {
            Some(renderer) => renderer,
            None if has(&KUSTOMIZATIONS)? => Renderer::Kustomize(Box::default()),
            None if directory.is_none() || has(&["Chart.yaml"])? => Renderer::Helm(Box::default()),
            None => Renderer::Plain(Directory::default()),
        })
    }

    /// A step's output replaces the one before, which is therefore put aside.
    fn add_output(&mut self, step: Value, skips_tests: bool) {
        for (index, part) in self.recipe.parts.iter_mut().enumerate() {
            if let Part::Previous { skips_tests } = *part {
                let file = format!("{SCRATCH}/output-{index}");
                let keep = Task::Keep { file: file.clone() };
                self.recipe.steps.push(keep.step(&[PREVIOUS, ""]));
                *part = Part::Kept { file, skips_tests };
            }
        }
        self.recipe.steps.push(step);
        self.recipe.parts.push(Part::Previous { skips_tests });
    }

    fn add_kustomization(&mut self, mut edits: Kustomize, directory: &str, variables: &Variables) {
        let expands = edits.common_annotations_envsubst;
        let annotations = edits.common_annotations.values_mut().filter(|_| expands);
        let texts = edits
            .images
            .iter_mut()
            .chain(edits.common_labels.values_mut());
        texts
            .chain(annotations)
            .for_each(|it| *it = variables.expand(it));
        if edits != Kustomize::default() {
            let directory = directory.into();
            let edit = Task::Edit {
                directory,
                edits: edits.into(),
            };
            self.recipe.steps.push(edit.step(&[""]));
        }
        self.add_output(kustomize_step(&[directory]), false);
    }

    fn add_chart(
        &mut self,
        mut helm: Helm,
        placed: &'a Placed,
        directory: &str,
        variables: &Variables,
    ) -> Result<()> {
        let mut values = Vec::new();
        for name in &helm.value_files {
            if name.starts_with("https://") || name.starts_with("http://") {
                values.push(json!({"file": variables.expand(name)}));
                continue;
            }
            let (holder, file) = self.locate(name, placed, directory, variables)?;
            let mut path = join(&holder.mount, &file);
            // Only the app's own tree shows what a packed chart holds.
            if helm.ignore_missing_value_files || file.contains(['*', '?', '[']) {
                let into = format!("{SCRATCH}/values-{}", self.recipe.steps.len());
                let gather = Task::Gather {
                    pattern: std::mem::replace(&mut path, into.clone()),
                    is_optional: helm.ignore_missing_value_files,
                    into,
                };
                self.recipe.steps.push(gather.step(&[""]));
            }
            values.push(json!({"path": path}));
        }
        values.extend(helm::own_values(&helm, variables));
        for parameter in &helm.file_parameters {
            let (holder, file) = self.locate(&parameter.path, placed, directory, variables)?;
            let root = self.open(holder)?.path;
            let content = Value::from(files::text(self.reading.host, &root, &file)?);
            values.push(json!({"setJson": format!("{}={content}", parameter.name)}));
        }
        helm.release_name = or(&helm.release_name, self.app).into();
        let step = helm::step(&helm, &[&join(&placed.mount, directory)], values);
        self.add_output(step, helm.skip_tests);
        Ok(())
    }

    /// The source that holds a chart's file of values, and the file's path in that.
    fn locate(
        &self,
        name: &str,
        own: &'a Placed,
        directory: &str,
        variables: &Variables,
    ) -> Result<(&'a Placed, String)> {
        if let Some((scheme, _)) = name.split_once("://") {
            return Err(format!("values from `{scheme}://` are not supported"));
        }
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        let reference = first.strip_prefix('$').filter(|it| !it.is_empty());
        let mut sources = self.sources.iter();
        match sources.find(|it| Some(it.source.reference.as_str()) == reference) {
            Some(holder) => Ok((holder, within("", &variables.expand(rest))?)),
            None if reference.is_some() && !first.contains("ARGOCD_") => Err(format!(
                "`{name}` needs a source with the `ref` that it starts with"
            )),
            None => Ok((own, within(directory, &variables.expand(name))?)),
        }
    }
}
