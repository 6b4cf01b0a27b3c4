//! How go-yaml spells a string.

pub fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && character != '\u{feff}'
}

/// Whether it is written with a backslash between double quotes.
pub fn is_escaped(character: char) -> bool {
    matches!(character, '"' | '\\') || is_break(character) || !is_printable(character)
}

pub fn escape(character: char) -> String {
    const NAMED: [(char, char); 14] = [
        ('\0', '0'),
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\t', 't'),
        ('\n', 'n'),
        ('\x0b', 'v'),
        ('\x0c', 'f'),
        ('\r', 'r'),
        ('\x1b', 'e'),
        ('"', '"'),
        ('\\', '\\'),
        ('\u{85}', 'N'),
        ('\u{2028}', 'L'),
        ('\u{2029}', 'P'),
    ];
    match (
        NAMED.iter().find(|(named, _)| *named == character),
        u32::from(character),
    ) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (None, code @ ..0x100) => format!("\\x{code:02X}"),
        (None, code @ ..0x10000) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}

/// Whether no part of `text` would be taken for syntax without quotes.
pub fn fits_plain(text: &str) -> bool {
    let opens = match text.as_bytes() {
        [b'-' | b'?']
        | [b'-' | b'?', b' ', ..]
        | [b'-', b'-', b'-', ..]
        | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => false,
    };
    !(opens || text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #"))
}

/// The `|` of a literal block, with what it must say of indentation and final line breaks.
pub fn block_header(text: &str) -> String {
    let is_indented = text.starts_with(|c| c == ' ' || is_break(c));
    let chomping = match text.strip_suffix(is_break) {
        None => "-",
        Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
        Some(_) => "",
    };
    [if is_indented { "|2" } else { "|" }, chomping].concat()
}
