//! URLs inside other text, such as the line of a kustomization that an error quotes.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// They say which files are meant. Any other parameter may be a token.
const HARMLESS: [&str; 4] = ["ref", "version", "timeout", "submodules"];

static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let url = r#"://[^\s"'`<>]+"#;
    let parameter = r"([?&]([^=&]*)=)[^&]+";
    [url, parameter].map(|it| Regex::new(it).expect("it is valid"))
});

/// `text` without the tokens in the queries of its URLs. A redactor takes out their logins.
pub fn without_url_tokens(text: &str) -> String {
    let [url, parameter] = &*PATTERNS;
    let mask = |found: &Captures| match HARMLESS.contains(&&found[2]) {
        true => found[0].to_owned(),
        false => format!("{}{}", &found[1], belay_manifest::MASK),
    };
    let clean = |found: &Captures| parameter.replace_all(&found[0], mask).into_owned();
    url.replace_all(text, clean).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tokens_are_masked() {
        for (text, want) in [
            (
                "'http://a.test?ref=v1&token=t' b?c=d",
                "'http://a.test?ref=v1&token=(secret)' b?c=d",
            ),
            ("ssh://git@a.test:22/x@1", "ssh://git@a.test:22/x@1"),
        ] {
            assert_eq!(without_url_tokens(text), want);
        }
    }
}
