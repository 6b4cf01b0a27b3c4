//! Go's string literals.

use bstr::ByteVec;

const ESCAPES: [(u8, char); 8] = [
    (b'a', '\x07'),
    (b'b', '\x08'),
    (b'f', '\x0c'),
    (b'n', '\n'),
    (b'r', '\r'),
    (b't', '\t'),
    (b'v', '\x0b'),
    (b'\\', '\\'),
];

/// Appends `text` between two of `mark`, escaped.
pub fn write(out: &mut Vec<u8>, text: &[u8], mark: char, ascii_only: bool) {
    out.push_char(mark);
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character == mark {
                out.push(b'\\');
            }
            write_char(out, character, ascii_only);
        }
        for byte in chunk.invalid() {
            out.push_str(format!("\\x{byte:02x}"));
        }
    }
    out.push_char(mark);
}

fn write_char(out: &mut Vec<u8>, character: char, ascii_only: bool) {
    if character != '\\' && (character.is_ascii() || !ascii_only) && is_printable(character) {
        return out.push_char(character);
    }
    if let Some(&(letter, _)) = ESCAPES.iter().find(|(_, escaped)| *escaped == character) {
        return out.extend([b'\\', letter]);
    }
    out.push_str(match u32::from(character) {
        code @ ..0x80 => format!("\\x{code:02x}"),
        code @ ..0x10000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    });
}

/// Letters, marks, numbers, punctuation, symbols and the ASCII space.
pub fn is_printable(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    // Rust draws the same line, except for a combining mark that starts a string.
    format!("a{character}").escape_debug().count() == 2
}

/// The bytes that the inside of a quoted literal stands for.
pub fn unescape(mut rest: &[u8], mark: u8) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'\\', rest) {
        out.extend_from_slice(&rest[..at]);
        let escape = &rest[at + 1..];
        let code = |from: usize, to: usize, radix| {
            let digits = str::from_utf8(escape.get(from..to)?).ok()?;
            u32::from_str_radix(digits, radix)
                .ok()
                .filter(|_| !digits.starts_with('+'))
        };
        let length = match *escape.first()? {
            b'x' => {
                out.push(code(1, 3, 16)? as u8);
                3
            }
            b'0'..=b'7' => {
                out.push(u8::try_from(code(0, 3, 8)?).ok()?);
                3
            }
            letter @ (b'u' | b'U') => {
                let length = if letter == b'u' { 5 } else { 9 };
                out.push_char(char::from_u32(code(1, length, 16)?)?);
                length
            }
            letter if letter == mark => {
                out.push(mark);
                1
            }
            letter => {
                out.push_char(ESCAPES.iter().find(|(known, _)| *known == letter)?.1);
                1
            }
        };
        rest = &escape[length..];
    }
    out.extend_from_slice(rest);
    Some(out)
}
