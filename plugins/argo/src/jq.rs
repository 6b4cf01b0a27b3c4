//! The jq path expressions that `ignoreDifferences` is written with: fields, indexes, `[]`, and
//! `select` of a comparison or a test of a string.

use serde_json::Value;

pub struct Path(Vec<Step>);

enum Step {
    Key(String),
    Index(usize),
    Each,
    Select(Path, Test),
}

enum Test {
    Equals(Value, bool),
    Text(fn(&str, &str) -> bool, String),
}

/// `key` as a step of a JSON pointer.
pub fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn eat(rest: &mut &str, token: &str) -> bool {
    let after = rest.trim_start().strip_prefix(token);
    after.map(|it| *rest = it).is_some()
}

fn literal(rest: &mut &str) -> Option<Value> {
    let text = rest.trim_start();
    let end = match text.starts_with('"') {
        true => text.len(),
        false => text.find([')', ']', ' '])?,
    };
    let mut values = serde_json::Deserializer::from_str(&text[..end]).into_iter();
    let value = values.next()?.ok()?;
    *rest = &text[values.byte_offset()..];
    Some(value)
}

/// Up to the first thing that is no field, index or `[]`.
fn steps(rest: &mut &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    rest.trim_start().starts_with('.').then_some(())?;
    loop {
        if eat(rest, ".") {
            let end = rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
            *rest = after;
            match word {
                "" if rest.starts_with('"') => {
                    steps.push(Step::Key(literal(rest)?.as_str()?.into()))
                }
                "" if rest.starts_with('.') => return None,
                "" => {}
                word => steps.push(Step::Key(word.into())),
            }
        } else if eat(rest, "[]") {
            steps.push(Step::Each);
        } else if eat(rest, "[") {
            steps.push(match literal(rest)? {
                Value::String(key) => Step::Key(key),
                other => Step::Index(other.as_u64()?.try_into().ok()?),
            });
            eat(rest, "]").then_some(())?;
        } else if !eat(rest, "?") {
            return Some(steps);
        }
    }
}

fn test(rest: &mut &str) -> Option<Test> {
    for (operator, is_wanted) in [("==", true), ("!=", false)] {
        if eat(rest, operator) {
            return Some(Test::Equals(literal(rest)?, is_wanted));
        }
    }
    eat(rest, "|").then_some(())?;
    let holds: fn(&str, &str) -> bool = if eat(rest, "startswith(") {
        |text, part| text.starts_with(part)
    } else if eat(rest, "endswith(") {
        |text, part| text.ends_with(part)
    } else if eat(rest, "contains(") {
        |text, part| text.contains(part)
    } else {
        return None;
    };
    let part = literal(rest)?.as_str()?.to_owned();
    eat(rest, ")").then_some(Test::Text(holds, part))
}

impl Path {
    /// `None` for what needs more of jq.
    pub fn parse(expression: &str) -> Option<Self> {
        let (rest, mut all) = (&mut { expression }, Vec::new());
        loop {
            if eat(rest, "select(") {
                all.push(Step::Select(Self(steps(rest)?), test(rest)?));
                eat(rest, ")").then_some(())?;
                if rest.starts_with('.') {
                    all.extend(steps(rest)?);
                }
            } else {
                all.extend(steps(rest)?);
            }
            if !eat(rest, "|") {
                return rest.trim().is_empty().then_some(Self(all));
            }
        }
    }

    /// What it leads to in `root`, each with its JSON pointer.
    pub fn find<'a>(&self, root: &'a Value) -> Vec<(String, &'a Value)> {
        self.0
            .iter()
            .fold(vec![(String::new(), root)], |found, step| {
                let next = found.iter().flat_map(|(pointer, value)| {
                    let below = step.children(value).into_iter();
                    below.map(move |(part, child)| (format!("{pointer}{part}"), child))
                });
                next.collect()
            })
    }
}

impl Step {
    fn children<'a>(&self, value: &'a Value) -> Vec<(String, &'a Value)> {
        let field = |key: &str, child| (format!("/{}", escaped(key)), child);
        let item = |(index, child)| (format!("/{index}"), child);
        match (self, value) {
            (Self::Key(key), _) => Vec::from_iter(value.get(key).map(|it| field(key, it))),
            (Self::Index(at), _) => Vec::from_iter(value.get(at).map(|it| item((*at, it)))),
            (Self::Each, Value::Array(items)) => items.iter().enumerate().map(item).collect(),
            (Self::Each, Value::Object(map)) => map.iter().map(|it| field(it.0, it.1)).collect(),
            (Self::Each, _) => Vec::new(),
            (Self::Select(path, test), _) => {
                let found = path.find(value).first().map_or(&Value::Null, |it| it.1);
                let holds = match test {
                    Test::Equals(other, is_wanted) => (found == other) == *is_wanted,
                    Test::Text(holds, part) => found.as_str().is_some_and(|it| holds(it, part)),
                };
                Vec::from_iter(holds.then_some((String::new(), value)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expression_leads_to_pointers_or_is_refused() {
        let object =
            json!({"a": {"x/y": 1}, "l": [{"name": "web", "n": 1}, {"name": "db", "n": 2}]});
        let cases = [
            (".a", Some("/a")),
            (".a.\"x/y\"", Some("/a/x~1y")),
            (".a[\"x/y\"]", Some("/a/x~1y")),
            (".l[]?.n", Some("/l/0/n /l/1/n")),
            (".l.[1]", Some("/l/1")),
            (".none[].x", Some("")),
            (".l[] | select(.name == \"db\") | .n", Some("/l/1/n")),
            (".l[] | select(.n != 2).name", Some("/l/0/name")),
            (".l[] | select(.name | startswith(\"w\"))", Some("/l/0")),
            (".. | .n?", None),
            (".l[] | select(.n == 1 or .n == 2)", None),
            (".a, .l", None),
            ("", None),
        ];
        for (expression, want) in cases {
            let found = Path::parse(expression).map(|it| it.find(&object));
            let got = found.map(|all| Vec::from_iter(all.into_iter().map(|it| it.0)).join(" "));
            assert_eq!(got.as_deref(), want, "{expression}");
        }
    }
}
