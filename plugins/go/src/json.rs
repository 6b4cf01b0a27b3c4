//! JSON, laid out and escaped as `encoding/json` writes it.

use bstr::ByteVec;

pub struct Writer {
    pub out: Vec<u8>,
    /// Of one level. Without it, all is on one line.
    indent: Option<String>,
    escapes_html: bool,
    depth: usize,
}

impl Writer {
    pub fn new(indent: Option<String>, escapes_html: bool) -> Self {
        Self {
            out: Vec::new(),
            indent,
            escapes_html,
            depth: 0,
        }
    }

    /// A number, a boolean or null.
    pub fn word(&mut self, word: &str) {
        self.out.push_str(word);
    }

    pub fn array<T, E>(
        &mut self,
        items: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        self.members(*b"[]", items, write)
    }

    pub fn object<T, E>(
        &mut self,
        entries: impl Iterator<Item = (impl AsRef<[u8]>, T)>,
        write: impl Fn(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        self.members(*b"{}", entries, |writer, (key, value)| {
            writer.string(key.as_ref());
            writer.word(if writer.indent.is_some() { ": " } else { ":" });
            write(writer, value)
        })
    }

    fn members<T, E>(
        &mut self,
        [open, close]: [u8; 2],
        members: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        self.out.push(open);
        self.depth += 1;
        let mut separator = "";
        for member in members {
            self.word(separator);
            separator = ",";
            self.new_line();
            write(self, member)?;
        }
        self.depth -= 1;
        if !separator.is_empty() {
            self.new_line();
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self) {
        if let Some(indent) = &self.indent {
            self.out.push(b'\n');
            (0..self.depth).for_each(|_| self.out.push_str(indent));
        }
    }

    pub fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for chunk in text.utf8_chunks() {
            for character in chunk.valid().chars() {
                let escape = match character {
                    '<' | '>' | '&' if self.escapes_html => unicode_escape(character),
                    '\u{2028}' | '\u{2029}' => unicode_escape(character),
                    '"' | '\\' | ..' ' => escape(character),
                    plain => {
                        self.out.push_char(plain);
                        continue;
                    }
                };
                self.out.push_str(escape);
            }
            self.out.push_str("\\ufffd".repeat(chunk.invalid().len()));
        }
        self.out.push(b'"');
    }
}

/// For a quote, a backslash or a control character. TOML has the same ones.
pub fn escape(character: char) -> String {
    match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".into(),
        '\r' => "\\r".into(),
        '\t' => "\\t".into(),
        '\x08' => "\\b".into(),
        '\x0c' => "\\f".into(),
        other => unicode_escape(other),
    }
}

fn unicode_escape(character: char) -> String {
    format!("\\u{:04x}", u32::from(character))
}

/// Adds the escapes that Go has and serde_json lacks to a whole JSON text.
pub fn escape_html(json: &str) -> String {
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json.into(), |json: String, c| {
            json.replace(c, &format!("\\u{:04x}", u32::from(c)))
        })
}
