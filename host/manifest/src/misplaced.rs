//! Notices a key or a kubeconfig that was given in place of its path, so that no error quotes it.

use std::path::Path;

const MARKS: [&str; 6] = [
    "\n",
    "-----BEGIN",
    "AGE-SECRET-KEY-",
    "AGE-PLUGIN-",
    "{\"",
    ": ",
];
const LONGEST_PATH: usize = 1024;
/// Base64 and tokens have such runs of letters in both cases, and names do not.
const SHORTEST_ENCODED: usize = 40;

pub fn looks_like_content(text: &str) -> bool {
    let is_encoded = |run: &str| {
        run.len() >= SHORTEST_ENCODED
            && run.contains(|c: char| c.is_ascii_uppercase())
            && run.contains(|c: char| c.is_ascii_lowercase())
    };
    text.len() > LONGEST_PATH
        || MARKS.iter().any(|mark| text.contains(mark))
        || text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_encoded)
}

/// What to say of a `path` that cannot be read, if it must not be quoted. `instead` takes content.
pub fn misplaced_content(path: &Path, setting: &str, instead: Option<&str>) -> Option<String> {
    looks_like_content(&path.to_string_lossy()).then(|| {
        let place = instead.unwrap_or("a file");
        format!("{setting} takes a path, but seems to hold a file's content; put that in {place}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_is_told_from_a_path() {
        for (text, want) in [
            ("/home/me/My Keys/keys.txt", false),
            ("a:b::/tmp/.tmpAb12Cd/config", false),
            (&format!("/cache/{}", "0a".repeat(32)), false),
            ("# created\nanything", true),
            ("kube/AGE-SECRET-KEY-1QQ", true),
            ("-----BEGIN PRIVATE KEY----- AA", true),
            (r#"{"users":[]}"#, true),
            ("apiVersion: v1 kind: Config", true),
            (&format!("kube/{}==", "LS0t".repeat(12)), true),
        ] {
            assert_eq!(looks_like_content(text), want, "{text}");
        }
    }
}
