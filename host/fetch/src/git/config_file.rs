//! Reads the files in git's own format that a commit holds: `.gitmodules` and `.lfsconfig`. No I/O.

use std::collections::BTreeMap;

/// Settings by their names in lower case, by section: its kind in lower case, and its name.
pub type Sections = BTreeMap<(String, String), BTreeMap<String, String>>;

pub fn parse(bytes: &[u8]) -> Sections {
    let text = String::from_utf8_lossy(bytes);
    let (mut sections, mut section) = (Sections::new(), Default::default());
    for line in text.trim_start_matches('\u{feff}').lines() {
        let mut line = line.trim();
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let (kind, name) = header.split_once([' ', '\t']).unwrap_or((header, ""));
            (section, line) = ((kind.to_lowercase(), unquoted(name)), rest);
        }
        if let Some((key, value)) = line.split_once('=') {
            let settings = sections.entry(Clone::clone(&section)).or_default();
            settings.insert(key.trim().to_lowercase(), unquoted(value));
        }
    }
    sections
}

/// Also without a comment.
fn unquoted(text: &str) -> String {
    let (mut plain, mut is_quoted, mut letters) = (String::new(), false, text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' => plain.extend(letters.next()),
            '#' | ';' if !is_quoted => break,
            _ => plain.push(letter),
        }
    }
    plain.trim().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_a_file_as_people_save_it() {
        let text = "\u{feff}[Submodule \"a b\"] ; note\r\n\tPath = \"x#y\" # note\r\n#url=no\r\nurl=../z\r\n";
        let settings = &super::parse(text.as_bytes())[&("submodule".into(), "a b".into())];
        assert_eq!([&settings["path"], &settings["url"]], ["x#y", "../z"]);
    }
}
