//! An App resource in a file, to be run as the operator would run it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use belay_fetch::{Checkout, Source};
use belay_manifest::{Document, MAX_INPUT_BYTES, Object, Reader, decode};
use belay_pipeline::input::{Content, Reference};
use belay_spec::{AppSpec, Local, Origin};

use crate::{belay, carvel, resource_defaults, with_data_annotations};

pub struct AppFile {
    /// The Secrets and ConfigMaps of its namespace that are in the same file.
    pub beside: BTreeMap<Reference, Content>,
    /// It deploys through a kubeconfig Secret.
    pub is_remote: bool,
    /// The one that holds the file.
    pub checkout: Option<Checkout>,
}

impl AppFile {
    /// `name` chooses among several. `namespace` is for an App that names none.
    pub fn read(
        path: &str,
        name: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<(AppSpec, Self)> {
        let (mut documents, mut reader) = (Vec::new(), Reader::new(false));
        for (file, bytes) in Source::local(path)?.read(&mut { MAX_INPUT_BYTES })? {
            documents.extend(reader.objects(&file, &decode(&file, &bytes)?)?);
        }
        let Document { origin, mut object } = choose(&documents, path, name)?.clone();
        if let Some(namespace) = namespace.filter(|_| object.namespace().is_empty()) {
            object.set(&["metadata", "namespace"], namespace);
        }
        let mut beside = BTreeMap::new();
        for other in documents
            .iter()
            .filter(|it| ["", object.namespace()].contains(&it.object.namespace()))
        {
            let reference = match other.object.group_kind() {
                ("", "Secret") => Reference::secret(other.object.name()),
                ("", "ConfigMap") => Reference::config_map(other.object.name()),
                _ => continue,
            };
            let content = Content::of(&other.object).with_context(|| other.origin.to_string())?;
            beside.insert(reference, content);
        }
        // What comes through a pipe has no place, so the working directory stands for it.
        let directory = match Path::new(&*origin.file) {
            file if path != "-" && file.is_file() => file.parent().unwrap_or(file),
            _ => Path::new(""),
        };
        let checkout = Checkout::around(&directory.join(".").canonicalize()?);
        let spec =
            spec(&object, directory, checkout.as_ref()).with_context(|| origin.to_string())?;
        let is_remote = crate::is_remote(&object);
        Ok((
            spec,
            Self {
                beside,
                is_remote,
                checkout,
            },
        ))
    }
}

fn choose<'a>(documents: &'a [Document], path: &str, name: Option<&str>) -> Result<&'a Document> {
    let is_app =
        |it: &Object| it.kind() == "App" && [belay::GROUP, carvel::GROUP].contains(&it.group());
    let apps = documents.iter().filter(|it| is_app(&it.object));
    let chosen = Vec::from_iter(apps.filter(|it| name.is_none_or(|name| it.object.name() == name)));
    match (chosen.as_slice(), name) {
        ([only], _) => Ok(only),
        ([], None) => bail!("`{path}` has no App"),
        ([], Some(name)) => bail!("`{path}` has no App named `{name}`"),
        (several, _) => {
            let names = Vec::from_iter(several.iter().map(|it| it.object.name()));
            bail!(
                "`{path}` has the Apps {}; choose one with -a",
                names.join(", ")
            )
        }
    }
}

fn spec(object: &Object, directory: &Path, checkout: Option<&Checkout>) -> Result<AppSpec> {
    let mut spec = match (object.group(), object.version()) {
        (belay::GROUP, "v1alpha1") => belay::spec(object)?,
        (carvel::GROUP, "v1alpha1") => carvel::spec(object)?,
        _ => bail!("there is no App in `{}`", object.api_version()),
    };
    spec.options = with_data_annotations(object, spec.options.over(resource_defaults()));
    for (index, source) in spec.sources.iter_mut().enumerate() {
        if let Origin::Local(local) = &source.origin {
            let origin = within_reach(directory, &local.path, checkout);
            source.origin = origin.with_context(|| format!("spec.fetch[{index}]"))?;
        }
    }
    Ok(spec)
}

/// The file may be a stranger's, and a diff of it is shown to them.
fn within_reach(directory: &Path, given: &str, checkout: Option<&Checkout>) -> Result<Origin> {
    ensure!(!given.is_empty(), "the source has no path");
    let (directory, here) = (Path::new(".").join(directory), Path::new("."));
    let path = directory.join(given);
    let real = path
        .canonicalize()
        .with_context(|| format!("cannot read `{given}`"))?;
    let (bounds, what) = match checkout {
        Some(it) => (
            vec![it.root.clone()],
            "the checkout that holds the App's file",
        ),
        None => (
            vec![directory.canonicalize()?, here.canonicalize()?],
            "the directory of the App's file, and the working directory",
        ),
    };
    ensure!(
        bounds.iter().any(|it| real.starts_with(it)),
        "`{given}` is outside {what}; give it with -f"
    );
    ensure!(
        !real.iter().any(|it| it == ".git"),
        "`{given}` is one of git's own files"
    );
    if let Some(checkout) = checkout {
        ensure!(
            checkout
                .has(&real)
                .with_context(|| format!("cannot read `{given}`"))?,
            "git ignores or does not track `{given}`; add it to git, or give it with -f"
        );
        if real.is_dir() {
            let sub_path = real.strip_prefix(&checkout.root)?.display().to_string();
            return Ok(Origin::Checkout {
                root: checkout.root.clone(),
                sub_path,
            });
        }
    }
    let path = path.display().to_string();
    Ok(Origin::Local(Local { path }))
}
