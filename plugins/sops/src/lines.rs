//! The formats that have a `KEY=VALUE` on each line: dotenv and INI.

use crate::outline::{Format, METADATA, Outline, Scalar};

const TRIPLE: &str = "\"\"\"";

/// `None` for a file of another format.
pub fn outline(text: &str) -> Option<Outline> {
    let format = text.lines().find_map(|line| match line.trim_end() {
        "[sops]" => Some(Format::Ini),
        line => line.starts_with("sops_mac=").then_some(Format::Dotenv),
    })?;
    let mut outline = Outline {
        format,
        ..Outline::default()
    };
    let (mut section, mut end) = ((format == Format::Ini).then_some("DEFAULT"), 0);
    let mut next_line = 1;
    while end < text.len() {
        let (start, line, whole) = (end, next_line, entry(&text[end..], format));
        end += whole.len();
        next_line += whole.matches('\n').count();
        let content = whole.trim_end_matches(['\r', '\n']);
        let header = content
            .strip_prefix('[')
            .and_then(|it| it.strip_suffix(']'));
        if let Some(name) = header.filter(|_| format == Format::Ini) {
            section = Some(name);
        }
        let pair = content.split_once('=');
        let pair = pair.filter(|_| header.is_none() && !content.starts_with(['#', ';']));
        let (key, written) = match (pair.unwrap_or_default(), format) {
            ((key, value), Format::Ini) => (key.trim(), value.trim_start()),
            (pair, _) => pair,
        };
        let setting = match section {
            Some(section) => (section == METADATA).then_some(key),
            None => key.strip_prefix("sops_"),
        };
        let scalar = Scalar {
            text: match format {
                Format::Ini if setting.is_none() => unquoted(written).into(),
                Format::Ini => unquoted(written).replace("\\n", "\n"),
                _ => written.replace("\\n", "\n"),
            },
            is_plain: false,
            is_key: pair.is_none(),
            path: section.into_iter().chain([key]).map(Into::into).collect(),
            range: start + content.len() - written.len()..start + content.len(),
            line,
        };
        match setting {
            Some(setting) => {
                (outline.metadata.0).push((setting_path(setting), scalar.text));
                outline.sections.push(start..end);
            }
            // A section's header places the comments after it.
            None if pair.is_some() || header.is_some() => outline.scalars.push(scalar),
            None => {}
        }
    }
    Some(outline)
}

/// The first line of `text`, or in INI all the lines of a value in triple quotes.
fn entry(text: &str, format: Format) -> &str {
    let line_end = |from: usize| {
        text[from..]
            .find('\n')
            .map_or(text.len(), |at| from + at + 1)
    };
    let opened = (text[..line_end(0)].split_once('='))
        .filter(|(_, value)| format == Format::Ini && value.trim_start().starts_with(TRIPLE));
    let closed = opened.and_then(|_| text.match_indices(TRIPLE).nth(1));
    &text[..line_end(closed.map_or(0, |(at, _)| at))]
}

/// Such as `age__list_0__map_enc`.
fn setting_path(key: &str) -> Vec<String> {
    let parts = key.split("__map_").flat_map(|it| it.split("__list_"));
    parts.map(Into::into).collect()
}

fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    ([TRIPLE, "`", "\""].into_iter().find_map(inside)).unwrap_or(value)
}

/// As sops writes a value in a file of this `format`.
pub fn written(format: Format, value: &str) -> String {
    let quote = match format {
        Format::Dotenv => return value.replace('\n', "\\n"),
        _ if value.contains(['\n', '`']) => TRIPLE,
        _ if value.contains(['#', ';']) => "`",
        _ if value.trim() != value => "\"",
        _ => "",
    };
    [quote, value, quote].concat()
}
