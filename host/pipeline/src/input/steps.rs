//! Chooses an app's templaters, and shares out its files, values, options and keys among them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use belay_directives::needs_of;
use belay_engine::Events;
use belay_fetch::{Files, Source, clean_path};
use belay_manifest::{Document, MAX_INPUT_BYTES, misplaced_content};
use belay_sandbox::Origin::Bundled;
use belay_spec::{DECRYPTOR, Origin, Step, Values, route};

use super::check::in_field;
use super::references::{all_values, inputs};
use super::{Fetched, Reference, ReferenceKind, User};
use crate::render::{self, COPIES_OF_VALUES, Chain, Keys, Mount, Provenance, Stage, texts};
use crate::{Plugins, Renderer};

impl Fetched {
    /// For `Wanted::Rendered`. The templaters run when that is planned.
    pub async fn renderer(&self, events: &Events) -> Result<Renderer> {
        self.renderer_of(&self.resolved.job.spec.steps, self.files.clone(), events)
            .await
    }

    /// With other steps than the spec's, over another tree.
    pub async fn renderer_of(
        &self,
        steps: &[Step],
        files: Files,
        events: &Events,
    ) -> Result<Renderer> {
        let (job, spec) = (&self.resolved.job, &self.resolved.job.spec);
        let user = job.sources.user.as_deref().cloned().unwrap_or_default();
        let files = (self.apart.len() < spec.sources.len()).then(|| Arc::new(files));
        let (own, templated) = self.own_documents();
        let plugins = &job.sources.plugins().meeting(&needs_of(&own)?).await?;
        let mut steps = steps.to_vec();
        if steps.iter().all(|it| it.name == DECRYPTOR) {
            steps.extend(self.by_marker(files.as_deref(), plugins, events)?);
        }
        let names = Vec::from_iter(steps.iter().map(|it| it.name.clone()));
        if let Some(grant) = user
            .grants
            .iter()
            .find(|it| !user.is_in_stack && !names.contains(&it.plugin))
        {
            bail!(
                "--grant names `{}`, which is not a templater in use",
                grant.plugin
            );
        }
        share_settings(&spec.values, &spec.step_options, &mut steps)?;
        let takes_values = |step: &&mut Step| {
            let description = plugins.get(&step.name).ok().and_then(|it| it.1.templater);
            !description.is_some_and(|it| it.refuses_values)
        };
        if let Some(step) = steps.iter_mut().find(takes_values) {
            step.values.splice(0..0, spec.shared_values.iter().cloned());
            step.values.extend(spec.overriding_values.iter().cloned());
        }
        let mut stages = Vec::new();
        for (index, step) in steps.into_iter().enumerate() {
            let stage = job.sources.in_time(self.stage(step, &user, plugins)).await;
            stages.push(in_field(spec, "template", index, stage)?);
        }
        let keys = [share_keys(&user, &mut stages)?, job.sources.stack_keys()].concat();
        let chain = if stages.is_empty() {
            let tree = files.map(|it| Source::of_files(".".into(), Arc::unwrap_or_clone(it)));
            Chain::Plain(texts(tree.iter().chain(self.apart.iter().map(|it| &it.1)))?)
        } else {
            for (index, source) in templated {
                let stage = stages.get_mut(spec.sources[*index].step);
                let stage = stage.context("a source is for a step that there is not")?;
                let mount = self
                    .mount(*index, source, stage.may_read_above(plugins))
                    .await?;
                stage.sources.push(mount);
            }
            Chain::Templated { stages, own, files }
        };
        Ok(Renderer {
            chain: chain.into(),
            plugins: job.sources.plugins().clone().into(),
            fetcher: self.fetcher.clone(),
            events: events.clone(),
            provenance: self.provenance().into(),
            resource: spec.resource.clone().map(Into::into),
            hidden: self.secret_texts().into(),
            keys: keys.into(),
            decryption: job.sources.decryption().into(),
            omitted: Default::default(),
            decrypted: Default::default(),
            allow_duplicate_keys: spec.options.allow_duplicate_keys.unwrap_or_default(),
        })
    }

    /// Only the app's author may name plugins, so these come from the spec itself or from a file of
    /// their own. Also returns the other sources that are apart.
    fn own_documents(&self) -> (Vec<Document>, Vec<&(usize, Source)>) {
        let sources = self.resolved.job.spec.sources.iter();
        let inline = sources
            .filter_map(|it| it.origin.inline())
            .flat_map(|it| &it.paths);
        let inline =
            inline.map(|(path, text)| Source::in_memory(path.clone(), text.clone().into()));
        let mut own = Vec::from_iter(inline.filter_map(|it| render::own_documents(&it)).flatten());
        let mut others = Vec::from_iter(&self.apart);
        others.retain(|(_, it)| render::own_documents(it).map(|it| own.extend(it)).is_none());
        (own, others)
    }

    fn by_marker(
        &self,
        files: Option<&Files>,
        plugins: &Plugins,
        events: &Events,
    ) -> Result<Option<Step>> {
        let paths = self
            .resolved
            .job
            .spec
            .sources
            .iter()
            .flat_map(|it| &it.path);
        let mut tops: Vec<_> = paths.map(|it| clean_path(it)).collect::<Result<_, _>>()?;
        tops.sort();
        tops.dedup_by(|below, top| {
            top.is_empty() || below == top || below.starts_with(&format!("{top}/"))
        });
        for (entry, description) in plugins.all() {
            for marker in description?.templater.into_iter().flat_map(|it| it.markers) {
                let has_it = |top: &&String| {
                    let path = format!("{top}/{marker}");
                    files.is_some_and(|it| it.get(path.trim_start_matches('/')).is_some())
                };
                let in_tree = tops
                    .iter()
                    .find(has_it)
                    .map(|it| if it.is_empty() { "the source" } else { it });
                let apart = self.apart.iter().find(|it| it.1.has_file(&marker));
                if let Some(place) = apart.map(|it| it.1.name.as_str()).or(in_tree) {
                    let name = entry.name();
                    events.note(format!(
                        "rendering with `{name}`, as {place} has a {marker}"
                    ));
                    return Ok(Some(Step {
                        paths: tops,
                        ..Step::named(name)
                    }));
                }
            }
        }
        Ok(None)
    }

    async fn stage(&self, step: Step, user: &User, plugins: &Plugins) -> Result<Stage> {
        let job = &self.resolved.job;
        let (digest, source) = (step.digest.as_deref(), step.source.as_deref());
        let (entry, grant) = (plugins.templater(&step.name, digest, source, &self.fetcher)).await?;
        let (mut secrets, mut values) = (Vec::new(), Vec::new());
        for named in &step.secret_inputs {
            let data = &job.content(&Reference::secret(&named.name))?.data;
            belay_budget::keep(data.values().map(Vec::len).sum::<usize>() * COPIES_OF_VALUES)?;
            secrets.extend(data.clone());
        }
        for given in &step.values {
            values.extend(self.layers(given).await?);
        }
        let options = step.options.iter().filter_map(|it| it.split_once('='));
        Ok(Stage {
            entry,
            sources: Vec::new(),
            inline: step
                .inline
                .as_ref()
                .map(|it| job.inline_files(it))
                .transpose()?,
            values,
            options: options
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            grants: user.grants.iter().cloned().chain(grant).collect(),
            is_in_stack: job.sources.is_in_stack(),
            secrets,
            paths: step.paths,
            offline: step.offline,
        })
    }

    /// The rest of a repository is fetched only for a directory that may refer to it.
    async fn mount(&self, index: usize, source: &Source, may_read_above: bool) -> Result<Mount> {
        let directory = match &self.resolved.job.spec.sources[index].origin {
            Origin::Git(git) if may_read_above => clean_path(&git.sub_path)?,
            _ => String::new(),
        };
        let goes_up = |(_, bytes): (&str, &[u8])| bytes.windows(2).any(|it| it == b"..");
        let repository =
            match !directory.is_empty() && source.clone().into_files()?.iter().any(goes_up) {
                true => Some((self.resolved.files(index, Some("")).await?.1, directory)),
                false => None,
            };
        let source = source.clone();
        Ok(Mount { source, repository })
    }

    fn provenance(&self) -> Provenance {
        let spec = &self.resolved.job.spec;
        let sources = spec.sources.iter().filter_map(|it| match &it.origin {
            Origin::Local(local) => Some(PathBuf::from(&local.path)),
            Origin::Checkout { root, .. } => Some(root.clone()),
            _ => None,
        });
        let values = all_values(spec).filter_map(|it| match it {
            Values::File(path) => Some(path.into()),
            _ => None,
        });
        let has_tree = self.apart.len() < spec.sources.len();
        let names = self.apart.iter().map(|it| it.1.name.clone());
        let is_stored = |it: &&String| has_tree || !matches!(it.as_str(), "" | "local");
        let pin = |(source, revision): (&belay_spec::Source, &String)| match &source.origin {
            Origin::Artifact(it) => self.fetcher.manifest_of(&it.url).unwrap_or_default(),
            _ => revision.clone(),
        };
        Provenance {
            pins: spec
                .sources
                .iter()
                .zip(&self.resolved.revisions)
                .map(pin)
                .collect(),
            names: (has_tree.then(|| "the fetched files".into()).into_iter())
                .chain(names)
                .collect(),
            // Those of a Stack's app are not on this machine.
            paths: (sources.chain(values))
                .filter(|_| self.resolved.job.sources.user.is_some())
                .collect(),
            revisions: self
                .resolved
                .revisions
                .iter()
                .filter(is_stored)
                .cloned()
                .collect(),
        }
    }

    /// What templaters are given from Secrets.
    fn secret_texts(&self) -> Vec<Vec<u8>> {
        let job = &self.resolved.job;
        let secrets = inputs(&job.spec)
            .into_iter()
            .filter(|it| it.kind == ReferenceKind::Secret);
        let contents = secrets.filter_map(|it| job.contents.get(&it));
        let given = all_values(&job.spec).filter_map(|values| match values {
            Values::Secret(text) => Some(text.clone().into()),
            _ => None,
        });
        (contents.flat_map(|it| it.data.values().cloned()))
            .chain(given)
            .collect()
    }
}

/// Gives the app's own values and options to the steps that they are for.
fn share_settings(values: &[Values], options: &[String], steps: &mut [Step]) -> Result<()> {
    const NO_STEP: &str = "needs a templater to take it; name one with -t, such as `-t subst`";
    let names = Vec::from_iter(steps.iter().map(|it| it.name.clone()));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let first = names.iter().position(|it| *it != DECRYPTOR).unwrap_or(0);
    for mut values in values.iter().cloned() {
        let (flag, argument) = match &mut values {
            Values::File(it) => ("--values", it),
            Values::Set(it) => ("--set", it),
            Values::SetString(it) => ("--set-string", it),
            Values::SetJson(it) => ("--set-json", it),
            Values::SetFile(it) => ("--set-file", it),
            _ => ("`values`", &mut String::new()),
        };
        let (step, rest) = route(&names, argument);
        *argument = rest.into();
        let step = steps.get_mut(step.filter(|it| *it > 0).unwrap_or(first));
        step.with_context(|| format!("{flag} {NO_STEP}"))?
            .values
            .push(values);
    }
    for option in options {
        ensure!(!names.is_empty(), "--option {NO_STEP}");
        let (key, _) = (option.split_once('=')).context("--option takes TEMPLATER.KEY=VALUE")?;
        let routed = steps
            .iter_mut()
            .rev()
            .find_map(|step| Some((option.strip_prefix(&step.name)?.strip_prefix('.')?, step)));
        let (option, step) = routed.with_context(|| {
            let names = names.join(", ");
            format!("the option `{key}` does not start with a templater in use ({names})")
        })?;
        // It takes the place of what a file says, but not of another flag.
        let key = format!("{}=", option.split('=').next().unwrap_or_default());
        let name = &step.name;
        step.options
            .retain(|it| !it.starts_with(&key) || options.contains(&format!("{name}.{it}")));
        step.options.push(option.into());
    }
    Ok(())
}

/// An age key goes to a plugin that is not bundled only if that has been given a grant.
/// Returns those for SOPS files, which are given to no step.
fn share_keys(user: &User, stages: &mut [Stage]) -> Result<Keys> {
    let names = Vec::from_iter(stages.iter().map(|it| it.entry.name().to_owned()));
    let (names, mut keys) = (
        Vec::from_iter(names.iter().map(String::as_str)),
        Keys::new(),
    );
    for argument in &user.secret_inputs {
        let (step, file) = route(&names, argument);
        let for_sops = file.strip_prefix("sops:");
        let read = key_files(file)?;
        let is_age = |data| String::from_utf8_lossy(data).contains("AGE-SECRET-KEY-");
        let takes_it = |stage: &&mut Stage| {
            *stage.entry.origin() != Bundled
                && (user.grants.iter().any(|it| it.plugin == stage.entry.name())
                    || !read.iter().any(|(_, data)| is_age(data)))
        };
        match (stages.get_mut(step.unwrap_or(0))).filter(|it| for_sops.is_none() && takes_it(it)) {
            Some(stage) => stage.secrets.extend(read),
            None => keys.extend(read),
        }
    }
    Ok(keys)
}

/// Reads an argument of `--secret-input`.
pub fn key_files(file: &str) -> Result<Keys> {
    let source = Source::local(file.strip_prefix("sops:").unwrap_or(file)).map_err(|error| {
        let misplaced = misplaced_content(file.as_ref(), "--secret-input", None);
        misplaced.map_or_else(|| anyhow::Error::from(error), anyhow::Error::msg)
    })?;
    ensure!(
        !source.is_directory(),
        "--secret-input takes a file, and `{file}` is a directory"
    );
    Ok(source.read(&mut { MAX_INPUT_BYTES })?)
}
