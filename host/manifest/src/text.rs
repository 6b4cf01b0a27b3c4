//! Text on its way to a person.

use std::borrow::Cow;

use serde_json::Value;

fn steers(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that a terminal shows rather than obeys.
pub fn printable(line: &str) -> Cow<'_, str> {
    if !line.contains(steers) {
        return Cow::Borrowed(line);
    }
    let mut shown = String::with_capacity(line.len());
    for c in line.chars() {
        if steers(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// Likewise for text that keeps its line breaks.
pub fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.replace("\r\n", "\n").split('\n').map(printable)).join("\n")
}

/// Makes every string printable, for a value that other programs will show as it is.
pub fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) if text.contains(steers) => *text = printable_lines(text),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

/// The very value as a line of JSON, with those control characters escaped too that JSON need not.
pub fn json_line(value: &Value) -> String {
    let mut line = String::new();
    for c in value.to_string().chars() {
        match steers(c) {
            true => line += &format!("\\u{:04x}", u32::from(c)),
            false => line.push(c),
        }
    }
    line + "\n"
}

/// `text` on one line of at most `most` bytes, and an ellipsis if there was more.
pub fn clipped(text: &str, most: usize) -> String {
    let mut line = Vec::from_iter(text.split_whitespace()).join(" ");
    if line.len() > most {
        line.truncate(line.floor_char_boundary(most));
        line.push('…');
    }
    line
}

/// "1 object", "2 objects".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` of `items`, and then "and 3 more" if there are.
pub fn at_most(most: usize, mut items: Vec<String>) -> Vec<String> {
    let more = items.len().saturating_sub(most);
    items.truncate(most);
    items.extend((more > 0).then(|| format!("and {more} more")));
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_safe_to_print_and_means_the_same() {
        let mut value = serde_json::json!({"a": ["\x1b\u{9b}2J\r\n\u{202e}é"]});
        let line = json_line(&value);
        assert_eq!(line, "{\"a\":[\"\\u001b\\u009b2J\\r\\n\\u202eé\"]}\n");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
        make_printable(&mut value);
        assert_eq!(value["a"][0], "\\u{1b}\\u{9b}2J\n\\u{202e}é");
    }

    #[test]
    fn control_characters_are_shown_not_sent() {
        assert_eq!(
            printable("a\x1b[2J\r\n\u{202e}é\t"),
            "a\\u{1b}[2J\\r\\n\\u{202e}é\t"
        );
    }
}
