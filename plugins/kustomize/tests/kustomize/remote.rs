//! What is asked of the host for remote bases, and what they may reach.

use belay_sdk::template::{
    Entry, EntryKind, ErrorKind, Fetched, Host, HostError, MemoryHost, Remote,
};

use crate::{host, names, objects, render, request};

/// Knows the repository `https://git.test/org/repo`, and any file under `https://files.test`.
pub struct Fetching {
    pub files: MemoryHost,
    pub asked: Vec<String>,
}

impl Host for Fetching {
    fn fetch(&mut self, remote: &Remote) -> Result<Fetched, HostError> {
        let version = remote.version.as_deref().unwrap_or("-");
        self.asked
            .push(format!("{} {} {version}", remote.kind, remote.url));
        let (path, kind) = match remote.kind.as_str() {
            "git" if remote.url == "https://git.test/org/repo" => {
                ("checkout", EntryKind::Directory)
            }
            "http" if remote.url.starts_with("https://files.test/") => {
                ("checkout/base/pod.yaml", EntryKind::File)
            }
            _ => {
                return Err(HostError {
                    kind: ErrorKind::Failed,
                    message: "no such source".into(),
                });
            }
        };
        Ok(Fetched {
            path: path.into(),
            kind,
            extra: "{}".into(),
        })
    }

    fn call(&mut self, _: &str, argument: &str) -> Result<String, HostError> {
        Ok(crate::charts::echo(argument))
    }

    fn kind_of(&mut self, path: &str) -> Result<EntryKind, HostError> {
        self.files.kind_of(path)
    }

    fn list(&mut self, path: &str) -> Result<Vec<Entry>, HostError> {
        self.files.list(path)
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError> {
        self.files.read(path)
    }

    fn random(&mut self, count: u32) -> Vec<u8> {
        self.files.random(count)
    }

    fn remember(&mut self, key: &str, candidate: &str) -> Result<String, HostError> {
        self.files.remember(key, candidate)
    }

    fn recall(&mut self, key: &str) -> Result<Option<String>, HostError> {
        self.files.recall(key)
    }

    fn replace(&mut self, key: &str, value: &str) -> Result<(), HostError> {
        self.files.replace(key, value)
    }
}

/// The fetches that `url` takes, or the error. `overlay` is the entry of the repository's overlay.
fn fetches(url: &str, overlay: &str) -> Result<Vec<String>, String> {
    let files = host(&[
        ("kustomization.yaml", &format!("resources: ['{url}']")),
        (
            "../checkout/overlay/kustomization.yaml",
            &format!("resources: ['{overlay}']"),
        ),
        (
            "../checkout/base/kustomization.yaml",
            "resources: [pod.yaml]",
        ),
        (
            "../checkout/base/pod.yaml",
            "{kind: Pod, metadata: {name: p}}",
        ),
        ("../private/kustomization.yaml", "resources: []"),
    ]);
    let mut host = Fetching {
        files,
        asked: Vec::new(),
    };
    assert_eq!(names(&objects(&render(&request(), &mut host)?)), ["p"]);
    Ok(host.asked)
}

#[test]
fn the_likelier_kind_of_source_is_asked_for_first() {
    let cases: [(&str, &[&str]); 4] = [
        (
            "https://git.test/org/repo//overlay?ref=v1",
            &["git https://git.test/org/repo v1"],
        ),
        (
            "https://files.test/a/b/pod.yaml",
            &["http https://files.test/a/b/pod.yaml -"],
        ),
        (
            "https://git.test/org/repo/base",
            &[
                "http https://git.test/org/repo/base -",
                "git https://git.test/org/repo -",
            ],
        ),
        (
            "https://files.test/a/raw?ref=main",
            &[
                "git https://files.test/a/raw main",
                "http https://files.test/a/raw?ref=main -",
            ],
        ),
    ];
    for (url, want) in cases {
        assert_eq!(fetches(url, "../base").unwrap(), want, "{url}");
    }
}

#[test]
fn a_remote_base_stays_in_its_repository() {
    const OVERLAY: &str = "https://git.test/org/repo//overlay";
    let cases = [
        (OVERLAY, "../../private", "is outside the repository"),
        (
            OVERLAY,
            "../base/pod.yaml",
            "is not in or below `https://git.test/org/repo/overlay`",
        ),
        (
            OVERLAY,
            "file:///private",
            "may not name the local repository",
        ),
        (OVERLAY, OVERLAY, "form a cycle"),
        (
            "https://git.test/org/repo//../private",
            "",
            "leads out of its repository",
        ),
        (
            "https://git.test/org/other.git",
            "",
            "no such source\napp/kustomization.yaml:1",
        ),
    ];
    for (url, overlay, want) in cases {
        let error = fetches(url, overlay).unwrap_err();
        assert!(error.contains(want), "{overlay}: {error}");
    }
}
