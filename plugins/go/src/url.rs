//! The escapes of `net/url`.

/// What each part may hold unescaped, besides letters, digits and `-_.~`.
pub const IN_PATH: &[u8] = b"$&+,/:;=@";
pub const IN_USER: &[u8] = b"$&+,;=";
pub const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
pub const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";
pub const IN_SEGMENT: &[u8] = b"$&+:=@";

pub fn is_kept(byte: u8, allowed: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || allowed.contains(&byte)
}

pub fn escape(bytes: &[u8], allowed: &[u8]) -> String {
    let spell = |&byte: &u8| {
        if is_kept(byte, allowed) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    bytes.iter().map(spell).collect()
}

pub fn escape_query(bytes: &[u8]) -> String {
    escape(bytes, b" ").replace(' ', "+")
}

pub fn unescape(text: &str) -> Result<Vec<u8>, &'static str> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match text.split('%').skip(1).all(is_escape) {
        true => Ok(percent_encoding::percent_decode_str(text).collect()),
        false => Err("invalid URL escape"),
    }
}

/// Whether it can come before the `:` of a URL.
pub fn is_scheme(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}
