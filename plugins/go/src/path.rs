//! Slash-separated paths, as text.

/// The last segment.
pub fn base(path: &str) -> &str {
    let fallback = if path.is_empty() { "." } else { "/" };
    path.rsplit('/')
        .find(|segment| !segment.is_empty())
        .unwrap_or(fallback)
}

/// The shortest path that means the same.
pub fn clean(path: &str) -> String {
    let (is_absolute, mut kept) = (path.starts_with('/'), Vec::new());
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            ".." if is_absolute => {}
            name => kept.push(name),
        }
    }
    match (is_absolute, kept.is_empty()) {
        (true, _) => format!("/{}", kept.join("/")),
        (false, true) => ".".into(),
        (false, false) => kept.join("/"),
    }
}

pub fn join(parent: &str, name: &str) -> String {
    format!("{}/{name}", parent.trim_end_matches('/'))
}
