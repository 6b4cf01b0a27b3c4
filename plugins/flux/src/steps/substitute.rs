//! Flux's `${VARIABLE}`, with those of the shell's operators that it has.

use std::collections::{BTreeMap, BTreeSet};

use belay_gotemplate::codec::json;
use belay_gotemplate::codec::yaml_write::{self, Dialect};
use belay_sdk::Value;
use belay_yaml::Reader;

const MOST_LEVELS: usize = 64;
/// The longer of two that start alike comes first.
const OPERATORS: [&str; 18] = [
    ":=", ":-", ":?", ":+", "=", ":", ",,", ",", "^^", "^", "//", "/#", "/%", "/", "##", "#", "%%",
    "%",
];

#[derive(Default)]
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// Those that were asked for without a default, and became empty.
    pub unset: BTreeSet<String>,
    /// The values that are from Secrets.
    pub secrets: Vec<String>,
    /// What operators have made of those, which the host would not recognize.
    pub derived: BTreeSet<String>,
}

impl Variables {
    /// Works on the YAML that Flux would write for `object`, as the quotes in that decide a value's type.
    pub fn fill_in(&mut self, object: &mut Value) -> Result<(), String> {
        let text = object.to_string();
        if !text.contains("${") && !text.contains("$$") {
            return Ok(());
        }
        let value = json::read(text.as_bytes()).map_err(|it| it.message.to_string())?;
        let mut text = yaml_write::write(&value, Dialect::Standard)?;
        text.push('\n');
        let values = Reader::new(true).values("", &self.expand(&text)?);
        let values =
            values.map_err(|it| format!("it is no YAML after substitution: {}", it.message))?;
        *object = values
            .into_iter()
            .next()
            .filter(Value::is_object)
            .ok_or("it is no object after substitution")?;
        Ok(())
    }

    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        self.until(&mut text, &[], &["$$"], 0)
    }

    /// Takes text up to one of `ends`. Each of `escapes` stands for its second character.
    fn until(
        &mut self,
        rest: &mut &str,
        ends: &[char],
        escapes: &[&str],
        level: usize,
    ) -> Result<String, String> {
        let mut out = String::new();
        while let Some(next) = rest.chars().next().filter(|it| !ends.contains(it)) {
            if let Some(escape) = escapes.iter().find(|it| rest.starts_with(**it)) {
                out.push_str(&escape[1..]);
                *rest = &rest[2..];
            } else if take(rest, "${") {
                out.push_str(&self.placeholder(rest, level + 1)?);
            } else {
                out.push(next);
                *rest = &rest[next.len_utf8()..];
            }
        }
        Ok(out)
    }

    /// From after its `${`.
    fn placeholder(&mut self, rest: &mut &str, level: usize) -> Result<String, String> {
        let wants_length = take(rest, "#");
        let end = rest.find(|it: char| !it.is_alphanumeric() && it != '_');
        let name;
        (name, *rest) = rest.split_at(end.unwrap_or(rest.len()));
        let bad = || {
            format!(
                "`${{{name}` starts no valid substitution; write `$${{` for a `${{` that is to stay"
            )
        };
        if name.is_empty() || level > MOST_LEVELS {
            return Err(bad());
        }
        let operator = OPERATORS
            .into_iter()
            .find(|it| !wants_length && take(rest, it))
            .unwrap_or_default();
        let (mut first, mut second) = (String::new(), None);
        match operator {
            "" | "," | ",," | "^" | "^^" => {}
            ":" => {
                first = self.until(rest, &[':', '}'], &[], level)?;
                second = take(rest, ":")
                    .then(|| self.until(rest, &['}'], &[], level))
                    .transpose()?;
            }
            "/" | "//" | "/#" | "/%" => {
                let escapes = ["$$", "\\/", "\\\\"];
                first = self.until(rest, &['/'], &escapes, level)?;
                *rest = rest.trim_start_matches('/');
                second =
                    Some(self.until(rest, &['}'], &escapes, level)?).filter(|it| !it.is_empty());
            }
            _ => first = self.until(rest, &['}'], &[], level)?,
        }
        if !take(rest, "}") {
            return Err(bad());
        }
        let has_default = OPERATORS[..5].contains(&operator);
        if !has_default && !self.values.contains_key(name) {
            self.unset.insert(name.into());
        }
        let value = self.values.get(name).map_or("", String::as_str);
        Ok(match value {
            _ if wants_length => value.len().to_string(),
            "" if has_default => first,
            _ => {
                let made = operate(operator, value, &first, second.as_deref());
                // A short one would be found by chance.
                let is_in_value =
                    |it: &String| it == value || (it.len() >= 4 && value.contains(it));
                if made.is_some() && self.secrets.iter().any(is_in_value) {
                    self.derived.extend(made.clone());
                }
                made.unwrap_or_else(|| value.into())
            }
        })
    }
}

fn take(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).map(|it| *rest = it).is_some()
}

/// `None` leaves the value as it is.
fn operate(operator: &str, value: &str, first: &str, second: Option<&str>) -> Option<String> {
    let (head, tail) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    let mut cuts = (0..=value.len()).filter(|it| value.is_char_boundary(*it));
    let is_prefix = |cut: &usize| *cut > 0 && fits(first, &value[..*cut]);
    let is_suffix = |cut: &usize| *cut < value.len() && fits(first, &value[*cut..]);
    Some(match operator {
        "," => head.to_lowercase() + tail,
        "^" => head.to_uppercase() + tail,
        ",," => value.to_lowercase(),
        "^^" => value.to_uppercase(),
        "#" => value[cuts.find(is_prefix)?..].into(),
        "##" => value[cuts.rfind(is_prefix)?..].into(),
        "%" => value[..cuts.rfind(is_suffix)?].into(),
        "%%" => value[..cuts.find(is_suffix)?].into(),
        "/" => value.replacen(first, second.unwrap_or_default(), 1),
        "//" => value.replace(first, second.unwrap_or_default()),
        "/#" => [second?, value.strip_prefix(first)?].concat(),
        "/%" => [value.strip_suffix(first)?, second?].concat(),
        ":" => {
            let start: isize = first.parse().ok()?;
            let start = usize::try_from(start).unwrap_or(value.len().saturating_add_signed(start));
            let length = second.map_or(Some(usize::MAX), |it| it.parse().ok())?;
            String::from_utf8_lossy(&Vec::from_iter(value.bytes().skip(start).take(length))).into()
        }
        _ => return None,
    })
}

/// A shell's pattern, with `*`, `?` and `[a-z]`.
pub fn fits(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?', '[', '\\']) {
        return pattern == text;
    }
    let (mut expression, mut is_in_class) = (String::from("(?s)^"), false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        is_in_class = character == '[' || (is_in_class && character != ']');
        match character {
            '\\' => expression += &regex_lite::escape(&String::from_iter(characters.next())),
            _ if is_in_class || character == ']' => expression.push(character),
            '*' => expression += ".*",
            '?' => expression.push('.'),
            _ => expression += &regex_lite::escape(&character.to_string()),
        }
    }
    regex_lite::Regex::new(&(expression + "$")).is_ok_and(|it| it.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_work_as_in_flux() {
        let values = [("x", "ab.cd.ab"), ("empty", ""), ("up", "AB")];
        let mut variables = Variables {
            values: values.map(|it| (it.0.into(), it.1.into())).into(),
            ..Variables::default()
        };
        let cases = [
            ("$x $$x $${x} $$${up}", Some("$x $x ${x} $AB")),
            (
                "${empty:=d} ${none:-a${up}b} ${none=d} ${x:+d}",
                Some("d aABb d ab.cd.ab"),
            ),
            (
                "${#x} ${x^} ${x^^} ${up,} ${up,,}",
                Some("8 Ab.cd.ab AB.CD.AB aB ab"),
            ),
            ("${x:3} ${x:3:2} ${x:20}.", Some("cd.ab cd .")),
            (
                "${x#*.} ${x##*.} ${x%.*} ${x%%.*}",
                Some("cd.ab ab ab.cd ab"),
            ),
            (
                "${x/ab/z} ${x//./\\/} ${x/#ab/z} ${x/%ab/z} ${x//ab/}",
                Some("z.cd.ab ab/cd/ab z.cd.ab ab.cd.z .cd."),
            ),
            ("${x-d}", None),
            ("${a.b}", None),
            ("${x:=d", None),
            ("${}", None),
        ];
        for (text, want) in cases {
            assert_eq!(variables.expand(text).ok().as_deref(), want, "{text}");
        }
        assert!(variables.unset.is_empty());
        assert!(variables.expand(&"${a:=".repeat(100_000)).is_err());
    }
}
