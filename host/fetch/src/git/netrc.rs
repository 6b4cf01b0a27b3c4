//! Reads the logins of a `.netrc` file. No I/O.

/// The first for `host`, and for `user` unless that is empty. A `default` login is not taken, as it
/// would go to any server that a repository names.
pub fn login(text: &str, host: &str, user: &str) -> Option<(String, String)> {
    let (mut words, mut entries) = (words(text).into_iter(), Vec::<[String; 3]>::new());
    while let Some(word) = words.next() {
        if word == "machine" || word == "default" {
            entries.push(Default::default());
        }
        let keys = ["machine", "login", "password", "account"];
        if let Some(index) = keys.iter().position(|it| *it == word) {
            let value = words.next().unwrap_or_default();
            if let Some(field) = entries.last_mut().and_then(|it| it.get_mut(index)) {
                *field = value;
            }
        }
    }
    entries.into_iter().find_map(|[machine, login, password]| {
        let fits = machine.eq_ignore_ascii_case(host) && (user.is_empty() || user == login);
        (fits && !password.is_empty()).then_some((login, password))
    })
}

/// Without comments, and without macros, which end at an empty line.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut is_macro) = (Vec::new(), false);
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        is_macro = line.starts_with("macdef ") || (is_macro && !line.is_empty());
        if is_macro || line.starts_with('#') {
            continue;
        }
        let mut letters = line.chars();
        while let Some(first) = letters.find(|it| !it.is_whitespace()) {
            let is_quoted = first == '"';
            let mut word = String::from_iter((!is_quoted).then_some(first));
            while let Some(letter) = letters.next() {
                match letter {
                    '"' if is_quoted => break,
                    '\\' if is_quoted => word.extend(letters.next()),
                    _ if !is_quoted && letter.is_whitespace() => break,
                    _ => word.push(letter),
                }
            }
            words.push(word);
        }
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_login_is_for_its_machine_alone() {
        let text = "\u{feff}# machine b.test login no password no\r\nmachine A.test\r\n login me\r\n \
            password \"a \\\"b\"\r\nmacdef x\nmachine b.test login no password no\n\n\
            machine a.test login you password machine\ndefault login all password any";
        for (host, user, want) in [
            ("a.test", "", Some("me:a \"b")),
            ("a.test", "you", Some("you:machine")),
            ("a.test", "other", None),
            ("b.test", "", None),
        ] {
            let got = super::login(text, host, user).map(|(user, it)| format!("{user}:{it}"));
            assert_eq!(got.as_deref(), want, "{host} {user}");
        }
    }
}
