//! A repository's branches and tags, and what a name that a user gives stands for. No I/O.

use std::collections::BTreeMap;

use gix_hash::ObjectId;

const PEELED: &str = "^{}";
/// What nearly every source follows. Other refs, such as those of pull requests, can be many more.
pub const USUAL: [&str; 3] = ["HEAD", "refs/heads/", "refs/tags/"];

/// Object IDs by the full names of refs.
#[derive(Clone, Default)]
pub struct Refs(BTreeMap<String, ObjectId>);

/// What a ref points to.
pub struct Target {
    /// A tag or a commit.
    pub id: ObjectId,
    pub commit: ObjectId,
}

impl Refs {
    /// Takes `ID NAME`, perhaps with `peeled:ID` after it, and passes over any other line.
    pub fn add(&mut self, line: &str) {
        let mut words = line.split(' ');
        if let (Some(Ok(id)), Some(name)) = (words.next().map(str::parse), words.next()) {
            self.0.insert(name.into(), id);
            let commit = words.find_map(|it| it.strip_prefix("peeled:")?.parse().ok());
            (self.0).extend(commit.map(|id| (format!("{name}{PEELED}"), id)));
        }
    }

    /// Those that start with one of `prefixes`.
    pub fn below(&self, prefixes: &[String]) -> Self {
        let fits = |name: &str| prefixes.iter().any(|it| name.starts_with(it));
        let fitting = self.0.iter().filter(|(name, _)| fits(name));
        Self(fitting.map(|(name, id)| (name.clone(), *id)).collect())
    }

    pub fn to_text(&self) -> String {
        let lines = self.0.iter().map(|(name, id)| format!("{id} {name}\n"));
        lines.collect()
    }

    pub fn from_text(text: &str) -> Self {
        let mut refs = Self::default();
        text.lines().for_each(|line| refs.add(line));
        refs
    }

    pub fn find(&self, reference: &str) -> Option<Target> {
        let mut names = full_names(reference).into_iter();
        let (name, id) = names.find_map(|name| self.0.get_key_value(&name))?;
        Some(Target {
            id: *id,
            commit: *self.0.get(&format!("{name}{PEELED}")).unwrap_or(id),
        })
    }

    /// The names below `prefix`, without it.
    pub fn names(&self, prefix: &str) -> Vec<&str> {
        let names = self.0.keys().filter(|name| !name.ends_with(PEELED));
        names.filter_map(|name| name.strip_prefix(prefix)).collect()
    }

    pub fn tips(&self) -> Vec<ObjectId> {
        let tips = self.0.iter().filter(|(name, _)| !name.ends_with(PEELED));
        let mut tips = Vec::from_iter(tips.map(|(_, id)| *id));
        tips.sort();
        tips.dedup();
        tips
    }
}

/// The refs that `reference` may mean, the likeliest first. As for git, a tag comes before a branch.
pub fn full_names(reference: &str) -> Vec<String> {
    let below = |prefixes: &[&str], name: &str| {
        Vec::from_iter(prefixes.iter().map(|prefix| format!("{prefix}{name}")))
    };
    let mut names = match reference.strip_prefix("origin/") {
        _ if matches!(reference, "" | "HEAD" | "origin/HEAD") => return vec!["HEAD".into()],
        _ if reference.starts_with("refs/") => return vec![reference.into()],
        Some(name) => below(&["refs/heads/", "refs/tags/"], name),
        None => Vec::new(),
    };
    names.extend(below(&["refs/tags/", "refs/heads/"], reference));
    if reference.contains('/') && !reference.starts_with("origin/") {
        names.push(format!("refs/{reference}"));
    }
    names
}

/// Whether `text` could be a commit's ID, or the start of one.
pub fn is_commit(text: &str) -> bool {
    (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_what_it_means_to_git_or_to_kapp_controller() {
        let lines =
            "1 HEAD\n2 refs/heads/v1\n3 refs/tags/v1 peeled:4\n5 refs/tags/v2\n6 refs/pull/7/head";
        let long = |line: &str| line[..1].repeat(40) + &line[1..].replace('4', &"4".repeat(40));
        let refs = Refs::from_text(&Vec::from_iter(lines.lines().map(long)).join("\n"));
        let refs = Refs::from_text(&refs.to_text());
        for (reference, want) in [
            ("", "1 1"),
            ("v1", "3 4"),
            ("origin/v1", "2 2"),
            ("origin/v2", "5 5"),
            ("refs/heads/v1", "2 2"),
            ("pull/7/head", "6 6"),
            ("v3", ""),
        ] {
            let describe = |it: Target| {
                let [id, commit] = [it.id, it.commit].map(|id| id.to_string());
                format!("{id:.1} {commit:.1}")
            };
            assert_eq!(refs.find(reference).map(describe).unwrap_or_default(), want);
        }
    }
}
