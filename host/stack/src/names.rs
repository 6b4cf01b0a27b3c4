//! Calls files by their paths in the repository, and not by those that templaters see. No I/O.

use belay_fetch::clean_path;

/// Each source's directory is in it.
const MOUNTS: &str = "/.belay/";

pub fn in_text(text: &str) -> String {
    let mut pieces = text.split(MOUNTS);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '-');
        match rest.strip_prefix('/') {
            Some(path) => plain += path,
            None => plain.extend([".", rest]),
        }
    }
    plain
}

pub fn of_file(name: &str) -> String {
    let name = in_text(name);
    let is_relative = !name.starts_with('/') && !name.contains("//");
    let clean = clean_path(&name).ok();
    (clean.filter(|it| is_relative && !it.is_empty())).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_called_as_in_its_repository() {
        for (seen, want) in [
            ("./apps/a.yaml", "apps/a.yaml"),
            ("apps/prod/../base/a.yaml", "apps/base/a.yaml"),
            ("/.belay/app/apps/a.yaml", "apps/a.yaml"),
            ("../above/a.yaml", "../above/a.yaml"),
            ("/srv/a.yaml", "/srv/a.yaml"),
            ("https://h/r//a.yaml", "https://h/r//a.yaml"),
        ] {
            assert_eq!(of_file(seen), want);
        }
        assert_eq!(in_text("`/.belay/0/a` in `/.belay/app`"), "`a` in `.`");
    }
}
