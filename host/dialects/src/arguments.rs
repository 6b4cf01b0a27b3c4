//! Sources and steps as the command line names them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use belay_fetch::{Remote, RemoteKind};
use belay_spec::{Artifact, Chart, ChartRepository, Git, Http, Local, Origin, Source, route};
use percent_encoding::percent_decode_str;

/// The arguments of `-f`. Each goes to the first of `templaters`, or to the one that its prefix names.
pub fn sources(files: &[String], templaters: &[String]) -> Result<Vec<Source>> {
    let names = Vec::from_iter(templaters.iter().map(String::as_str));
    let sources = files.iter().map(|argument| {
        let (step, argument) = route(&names, argument);
        let step = step.unwrap_or(0);
        Ok(Source {
            step,
            ..origin(argument)?.into()
        })
    });
    sources.collect()
}

fn origin(argument: &str) -> Result<Origin> {
    if let Some(git) = git(argument)? {
        return Ok(Origin::Git(git));
    }
    Ok(match Remote::named_by(argument)? {
        None => Origin::Local(Local {
            path: argument.into(),
        }),
        Some(Remote {
            kind: RemoteKind::Oci,
            url,
            version,
            ..
        }) => {
            let version = version.unwrap_or_default();
            Origin::Artifact(Artifact { url, version })
        }
        Some(Remote { url, .. }) => Origin::Http(Http {
            url,
            ..Http::default()
        }),
    })
}

/// `URL//DIRECTORY?ref=REF`, as Kustomize and Terraform spell it.
fn git(argument: &str) -> Result<Option<Git>> {
    let marked = (argument.strip_prefix("git+")).or(argument.strip_prefix("git::"));
    let text = marked.unwrap_or(argument);
    let (address, query) = text.split_once('?').unwrap_or((text, ""));
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let (rest, directory) = rest
        .split_once("//")
        .map_or((rest, None), |it| (it.0, Some(it.1)));
    let is_git = match scheme {
        "ssh" => true,
        "http" | "https" => {
            marked.is_some()
                || rest.trim_end_matches('/').ends_with(".git")
                || rest.contains("/_git/")
                || (directory.is_some() && query.starts_with("ref="))
        }
        "" => {
            let host = rest.split_once(':').map(|it| it.0);
            host.is_some_and(|it| {
                (it.contains('@') || marked.is_some() || rest.ends_with(".git"))
                    && !it.contains('/')
            }) && !Path::new(argument).exists()
        }
        _ => false,
    };
    if !is_git {
        return Ok(None);
    }
    let reference = query.strip_prefix("ref=").filter(|it| !it.contains('&'));
    // An unset variable must not mean the default branch.
    ensure!(reference != Some(""), "the repository's `?ref=` is empty");
    ensure!(
        query.is_empty() || reference.is_some(),
        "a git repository is given as URL//DIRECTORY?ref=REF, and takes no other parameter"
    );
    Ok(Some(Git {
        url: [scheme, if scheme.is_empty() { "" } else { "://" }, rest].concat(),
        reference: percent_decode_str(reference.unwrap_or_default())
            .decode_utf8()?
            .into(),
        sub_path: directory.unwrap_or_default().into(),
        ..Git::default()
    }))
}

/// From `--chart` and `--repo`.
pub fn chart(name: Option<&str>, repository: Option<&str>) -> Result<Option<Source>> {
    let (url, name) = match (repository, name) {
        (None, None) => return Ok(None),
        (Some(_), None) => bail!("--repo needs --chart to name a chart in it, or the form URL=DIR"),
        (Some(url), Some(name)) => (url, name),
        (None, Some(url)) if url.contains("://") => return Ok(Some(origin(url)?.into())),
        (None, Some(name)) => (name.split_once('/'))
            .filter(|(alias, _)| !matches!(*alias, "" | "." | ".."))
            .context(
                "--chart needs --repo, or the form REPOSITORY/NAME; give a local chart with -f",
            )?,
    };
    let chart = Chart {
        name: name.into(),
        repository: ChartRepository {
            url: url.into(),
            ..ChartRepository::default()
        },
        ..Chart::default()
    };
    Ok(Some(Origin::Chart(chart).into()))
}

/// Gives `--version` to the one source that has none or, if it `overrides`, that can have one.
pub fn set_version(sources: &mut [Source], version: &str, overrides: bool) -> Result<()> {
    let places = sources
        .iter_mut()
        .filter_map(|source| match &mut source.origin {
            Origin::Chart(Chart { version, .. }) | Origin::Artifact(Artifact { version, .. }) => {
                Some((version, None))
            }
            Origin::Git(git) => Some((&mut git.reference, Some(&mut git.ref_selection))),
            _ => None,
        });
    let mut places = places.filter(|it| overrides || it.0.is_empty());
    let (Some((place, selection)), None) = (places.next(), places.next()) else {
        bail!(
            "--version needs exactly one --chart, or oci:// source without a tag, or git repository to apply to"
        );
    };
    *place = version.into();
    selection.into_iter().for_each(|it| *it = None);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_told_from_a_file() {
        let cases = [
            ("https://h/a/b.git", "https://h/a/b.git  "),
            (
                "https://h/a/b.git//x/y?ref=v1%2B2",
                "https://h/a/b.git x/y v1+2",
            ),
            ("https://h/a/b//x?ref=team/fix", "https://h/a/b x team/fix"),
            ("git+https://h/a/b?ref=main", "https://h/a/b  main"),
            ("git::https://h/a/b//x", "https://h/a/b x "),
            (
                "https://me@h/org/project/_git/b//x",
                "https://me@h/org/project/_git/b x ",
            ),
            ("git@h:a/b.git//x?ref=main", "git@h:a/b.git x main"),
            ("alias:a/b.git", "alias:a/b.git  "),
            ("https://h/a/b.git?ref=", "is empty"),
            ("git::alias:a/b", "alias:a/b  "),
            ("ssh://git@h:2222/a/b//x", "ssh://git@h:2222/a/b x "),
            ("https://h/a/b.git?depth=1", "no other parameter"),
            ("https://h/api/files/a.yaml/raw?ref=main", "a file"),
            ("https://h/a//b.yaml", "a file"),
            ("charts/a@b:c", "a file"),
            ("a.git", "a file"),
        ];
        for (argument, want) in cases {
            let got = match git(argument) {
                Ok(Some(it)) => format!("{} {} {}", it.url, it.sub_path, it.reference),
                Ok(None) => "a file".into(),
                Err(error) => error.to_string(),
            };
            assert!(got.ends_with(want), "{argument}: {got}");
        }
    }
}
