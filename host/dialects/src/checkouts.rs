//! Lets a local directory stand for a git repository, so that a preview shows what is not pushed yet.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use belay_fetch::{Checkout, shown_url};
use belay_spec::{AppSpec, Origin};

/// `--repo URL=DIR`. Without a directory, the repository is fetched.
#[derive(Clone)]
pub struct Mapping {
    pub url: String,
    pub directory: Option<PathBuf>,
}

impl Mapping {
    /// `None` for a chart repository, whose password or query may have a `=` too.
    pub fn parse(argument: &str, has_chart: bool) -> Option<Self> {
        let (url, directory) = argument.split_once('=')?;
        let directory = Some(PathBuf::from(directory)).filter(|it| *it != Path::new(""));
        let is_meant =
            !has_chart || (!url.contains('?') && directory.as_ref().is_some_and(|it| it.is_dir()));
        let url = url.into();
        is_meant.then_some(Self { url, directory })
    }
}

/// Applies `given`, and has `own` stand for its remotes. Returns what the user should be told.
pub fn stand_in(
    spec: &mut AppSpec,
    given: &[Mapping],
    own: Option<&Checkout>,
) -> Result<Vec<String>> {
    for Mapping { url, .. } in given {
        let mut origins = spec.sources.iter().map(|it| &it.origin);
        ensure!(
            origins.any(|it| matches!(it, Origin::Git(git) if is_same(&git.url, url))),
            "--repo names {}, which is not among the app's git repositories",
            shown_url(url)
        );
    }
    let mut notes = Vec::new();
    for source in &mut spec.sources {
        let Origin::Git(git) = &source.origin else {
            continue;
        };
        let url = shown_url(&git.url);
        let (root, advice) = match (given.iter().rfind(|it| is_same(&it.url, &git.url)), own) {
            (Some(mapping), _) => (mapping.directory.clone(), String::new()),
            (None, Some(own)) => {
                let remotes = own.remotes().with_context(|| {
                    format!(
                        "cannot tell whether `{}` is a checkout of {url}; say so with --repo {url}=DIR, \
                         or fetch it with --repo {url}=",
                        own.root.display()
                    )
                })?;
                let is_it = remotes.iter().any(|it| is_same(it, &git.url));
                let advice = format!("; a deploy fetches it, and so does --repo {url}=");
                (is_it.then(|| own.root.clone()), advice)
            }
            (None, None) => continue,
        };
        if let Some(root) = root {
            let reference = Some(git.reference.as_str()).filter(|it| !it.is_empty());
            let reference = reference.map(|it| format!(" at {it}")).unwrap_or_default();
            notes.push(format!(
                "reading `{}` in place of {url}{reference}{advice}",
                root.display()
            ));
            let sub_path = git.sub_path.clone();
            source.origin = Origin::Checkout { root, sub_path };
        }
    }
    for source in &spec.sources {
        if let Origin::Checkout { root, .. } = &source.origin
            && let Some(checkout) = root
                .canonicalize()
                .ok()
                .and_then(|it| Checkout::around(&it))
            && !checkout.reads_new_files()
        {
            notes.push(format!(
                "leaving out the files of `{}` that git does not track, as it may ignore other files than on the main branch",
                root.display()
            ));
        }
    }
    notes.dedup();
    Ok(notes)
}

/// Whether two URLs are of one repository, over HTTP or SSH.
pub fn is_same(one: &str, other: &str) -> bool {
    let [
        (is_web, port, place),
        (other_is_web, other_port, other_place),
    ] = [one, other].map(parts);
    place == other_place && (is_web != other_is_web || port == other_port)
}

/// A repository's host and path, however it is reached.
pub fn place(url: &str) -> String {
    parts(url).2
}

/// Whether it is for HTTP, its port unless that is usual, and its host and path.
fn parts(url: &str) -> (bool, Option<String>, String) {
    let url = url.trim().to_lowercase();
    // Some tools take `git@host/path` too.
    let by_slash = || url.split_once('/').filter(|it| it.0.contains('@'));
    let (scheme, (server, path)) = match url.split_once("://") {
        Some((scheme, rest)) => (scheme, rest.split_once('/').unwrap_or((rest, ""))),
        None => (
            "ssh",
            url.split_once(':').or_else(by_slash).unwrap_or(("", &url)),
        ),
    };
    let server = server.rsplit('@').next().unwrap_or(server);
    let (host, port) = (server.rsplit_once(':').filter(|it| !it.1.ends_with(']')))
        .map_or((server, None), |it| (it.0, Some(it.1)));
    let port = port.filter(|it| !["22", "80", "443"].contains(it));
    // Azure DevOps and Bitbucket Server spell the two forms differently.
    let host = host.strip_prefix("ssh.").unwrap_or(host);
    let path = path
        .trim_matches('/')
        .trim_end_matches(".git")
        .replace("/_git/", "/");
    let path = (path.strip_prefix("v3/").or(path.strip_prefix("scm/"))).unwrap_or(&path);
    (
        scheme.starts_with("http"),
        port.map(Into::into),
        format!("{host}/{path}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_the_same_however_it_is_reached() {
        let cases = [
            ("https://h/a/b", "git@h:a/b.git", true),
            ("ssh://git@h/a/b", "git@h/a/b", true),
            ("https://me:token@H/A/b.git/", "https://h:443/a/b", true),
            ("https://h/a/b", "ssh://git@h:2222/a/b.git", true),
            ("https://h/scm/a/b.git", "ssh://git@h:7999/a/b.git", true),
            (
                "https://o@dev.azure.com/o/p/_git/b",
                "git@ssh.dev.azure.com:v3/o/p/b",
                true,
            ),
            ("https://h/a/b", "https://h/fork/b", false),
            ("https://h/a/b", "https://other/a/b", false),
            ("http://h:1/a/b", "http://h:2/a/b", false),
        ];
        for (one, other, want) in cases {
            assert_eq!(is_same(one, other), want, "{one} and {other}");
        }
    }
}
