use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::directory::git;
use crate::{Checkout, Tree};

fn write(root: &Path, files: &[(&str, &str)]) {
    for (path, text) in files {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn commit(root: &Path) -> String {
    let who = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"];
    git(root, &["init", "-q", "-b", "main"]).unwrap();
    git(root, &["add", "-A"]).unwrap();
    let commit = ["commit", "-q", "--no-gpg-sign", "-m", "."];
    git(root, &[&who[..], &commit].concat()).unwrap();
    let checkout = Checkout { root: root.into() };
    checkout.commit("HEAD").unwrap().unwrap()
}

/// As a templater that is given the directory `app` sees it.
fn read(snapshot: &Snapshot, path: &str) -> String {
    let mut tree = Tree::default();
    let (root, _) = tree.mount(&snapshot.source("app", "", "app").unwrap());
    tree.widen(None);
    match tree.read(&format!("{root}/{path}"), 100) {
        Ok(bytes) => String::from_utf8(bytes).unwrap(),
        Err(error) => format!("{error:?}").split('(').next().unwrap().into(),
    }
}

#[test]
fn a_checkout_and_its_commit_serve_what_git_keeps() {
    let dir = tempfile::tempdir().unwrap();
    let root = &dir.path().join("repository");
    let first = ["app/same", "app/edited", "app/gone", "base/a"].map(|it| (it, "old"));
    write(root, &first);
    write(
        root,
        &[(".gitignore", ".env"), (".env", "x"), ("../key", "x")],
    );
    for (link, target) in [
        ("base", "../base"),
        ("env", "../.env"),
        ("key", "../../key"),
    ] {
        symlink(target, root.join("app").join(link)).unwrap();
    }
    let id = commit(root);
    write(root, &[("app/edited", "newer"), ("app/added", "newer")]);
    fs::remove_file(root.join("app/gone")).unwrap();
    let head = Snapshot::of_checkout(root).unwrap();
    let base = Snapshot::of_commit(root, &id, &head).unwrap();
    for (path, want) in [
        ("same", ["old", "old"]),
        ("edited", ["old", "newer"]),
        ("added", ["NotFound", "newer"]),
        ("gone", ["old", "NotFound"]),
        ("base/a", ["old", "old"]),
        ("../base/a", ["old", "old"]),
        ("../.env", ["NotFound"; 2]),
        ("env", ["Outside"; 2]),
        ("key", ["Outside"; 2]),
        ("../.git/config", ["Outside"; 2]),
    ] {
        assert_eq!([&base, &head].map(|it| read(it, path)), want, "{path}");
    }
}

#[test]
fn a_file_is_read_only_when_it_is_asked_for_also_without_git() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), &[("app/a", "listed")]);
    let huge = fs::File::create(dir.path().join("app/huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    let snapshot = Snapshot::of_checkout(dir.path()).unwrap();
    write(dir.path(), &[("app/a", "read")]);
    assert_eq!(read(&snapshot, "a"), "read");
    assert_eq!(read(&snapshot, "huge"), "Unreadable");
}

#[test]
fn no_filter_runs_that_a_branch_names() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path();
    let files = [
        (".gitattributes", "* filter=mark"),
        (".gitignore", "a"),
        ("app/b", "b"),
    ];
    write(root, &files);
    commit(root);
    git(root, &["config", "filter.mark.clean", "touch ran; cat"]).unwrap();
    git(root, &["config", "filter.mark.required", "true"]).unwrap();
    write(root, &[(".gitignore", "c"), ("app/b", "c")]);
    assert_eq!(read(&Snapshot::of_checkout(root).unwrap(), "b"), "c");
    assert!(!root.join("ran").exists());
}

#[test]
fn a_footprint_changes_whenever_an_answer_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let paths = ["a", "app/a", "app/b/a", "app/c", "b/a", "link"];
    let mut snapshot = || {
        let dir = tempfile::tempdir().unwrap();
        write(dir.path(), &[("app/kept.yaml", "")]);
        for path in &paths[..5] {
            if random.u8(..4) > 0 {
                write(dir.path(), &[(path, ["x", "x", "y"][random.usize(..3)])]);
            }
        }
        symlink(
            ["app", "app/b", "."][random.usize(..3)],
            dir.path().join("link"),
        )
        .unwrap();
        (Snapshot::of_directory(dir.path()).unwrap(), dir)
    };
    let snapshots = Vec::from_iter((0..24).map(|_| snapshot()));
    for (top, path) in ["", "app", "link"]
        .into_iter()
        .flat_map(|it| paths.map(|path| (it, path)))
    {
        for question in 0..4 {
            let ask = |snapshot: &Snapshot| {
                let (mut tree, footprint) = (Tree::default(), Footprint::default());
                let source = snapshot.watched_source("", "", top, Some(&footprint));
                let answer = source.map(|source| {
                    let path = format!("{}/{path}", tree.mount(&source).0);
                    match question {
                        0 => format!("{:?}", tree.read(&path, 9)),
                        1 => format!("{:?}", tree.list(&path)),
                        2 => format!("{:?}", tree.kind_of(&path)),
                        _ => format!("{:?}", Vec::from_iter(source.into_files().unwrap().iter())),
                    }
                });
                (answer.ok(), footprint.looks())
            };
            let (first, looks) = ask(&snapshots[0].0);
            let digest = snapshots[0].0.digest_of(&looks);
            for (other, _) in snapshots
                .iter()
                .filter(|it| it.0.digest_of(&looks) == digest)
            {
                assert_eq!(ask(other).0, first, "{question} about {path} in {top}");
            }
        }
    }
}
