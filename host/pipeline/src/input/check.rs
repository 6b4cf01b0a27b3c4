//! Refuses a spec that cannot work, before anything is read or fetched.

use anyhow::{Context, Result, ensure};
use belay_cluster::records::App;
use belay_fetch::clean_path;
use belay_fetch::oci::Digest;
use belay_spec::{AppSpec, DECRYPTOR, Inline, PREVIOUS, Source, Step, Values};

use super::location::location;
use super::references::{named, parts};

const MOST_REFERENCES: usize = 256;

/// Has an error name the field of an App resource that it is about.
pub fn in_field<T>(spec: &AppSpec, list: &str, index: usize, outcome: Result<T>) -> Result<T> {
    match &spec.resource {
        Some(it) if it.is_spelt_out() => outcome.with_context(|| format!("spec.{list}[{index}]")),
        _ => outcome,
    }
}

pub fn check(spec: &AppSpec) -> Result<()> {
    for (index, source) in spec.sources.iter().enumerate() {
        in_field(spec, "fetch", index, check_source(source))?;
    }
    for (index, step) in spec.steps.iter().enumerate() {
        let follows_output = spec.steps[..index].iter().any(|it| it.name != DECRYPTOR);
        in_field(spec, "template", index, check_step(step, follows_output))?;
    }
    let [name, namespace] = [&spec.target.release_name, &spec.target.release_namespace]
        .map(|it| it.as_deref().unwrap_or("any"));
    App::new(name, namespace).context("a release is named as an app is")?;
    let mut labels = spec.options.labels.iter().flatten();
    ensure!(
        !labels.any(|(key, _)| key.starts_with("belay.dev/")),
        "--labels may not start with belay.dev/"
    );
    let references = named(spec);
    ensure!(
        references.len() <= MOST_REFERENCES,
        "an App may name at most {MOST_REFERENCES} Secrets and ConfigMaps"
    );
    let is_in_names =
        |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    for reference in references {
        let name = &reference.name;
        ensure!(
            name.starts_with(char::is_alphanumeric) && name.chars().all(is_in_names),
            "{reference} is not a valid name in the App's namespace"
        );
    }
    Ok(())
}

fn check_source(source: &Source) -> Result<()> {
    super::signers::check(source)?;
    clean_path(source.path.as_deref().unwrap_or_default())?;
    source
        .origin
        .inline()
        .into_iter()
        .try_for_each(check_inline)?;
    if let Some(location) = location(source)? {
        ensure!(!location.url.is_empty(), "the source has no address");
        clean_path(&location.directory)?;
    }
    Ok(())
}

fn check_inline(inline: &Inline) -> Result<()> {
    let directories = inline.paths_from.iter().map(|it| parts(it).1);
    let mut paths = inline.paths.keys().map(String::as_str).chain(directories);
    Ok(paths.try_for_each(|it| clean_path(it).map(drop))?)
}

fn check_step(step: &Step, follows_output: bool) -> Result<()> {
    ensure!(!step.name.is_empty(), "the plugin has no name");
    (step.digest.as_deref().map(str::parse::<Digest>)).transpose()?;
    ensure!(
        step.source.is_none() || step.digest.is_some(),
        "a plugin's `source` needs its `digest`"
    );
    ensure!(
        step.options.iter().all(|it| it.contains('=')),
        "each option must read KEY=VALUE"
    );
    step.inline.iter().try_for_each(check_inline)?;
    let mut paths = Vec::from_iter(&step.paths);
    for values in &step.values {
        match values {
            Values::Path(path) => paths.push(path),
            Values::Downward(item) => item.check()?,
            _ => {}
        }
    }
    for path in paths {
        ensure!(
            path != PREVIOUS || follows_output,
            "`-` stands for the output of the step before, and there is none"
        );
        clean_path(path)?;
    }
    Ok(())
}
