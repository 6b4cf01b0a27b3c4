//! Writes one value under one `printf` directive.

use belay_go::{number, quote};
use bstr::{ByteSlice, ByteVec};

use crate::limits::{check_text, deeper};
use crate::value::{IntType, Map, Object, Value};

#[derive(Clone, Copy, Default)]
pub struct Verb {
    pub letter: char,
    pub width: usize,
    pub precision: Option<usize>,
    pub alternate: bool,
    pub zeros: bool,
    pub plus: bool,
    pub left: bool,
    pub space: bool,
}

/// Rust's formatter takes no more, and a float has far fewer digits that are not zero.
const MAX_FLOAT_DIGITS: usize = 2000;

impl Verb {
    pub fn plain(letter: char) -> Self {
        Self {
            letter,
            ..Self::default()
        }
    }

    pub fn write(self, out: &mut Vec<u8>, value: &Value) -> Result<(), String> {
        match (self.letter, value) {
            ('T', _) => self.pad(out, self.truncate(value.type_name().as_bytes())),
            ('v', Value::Nil) => self.pad(out, b"<nil>"),
            (_, Value::Nil) => self.mismatch(out, value)?,
            _ => self.value(out, value, 0)?,
        }
        Ok(())
    }

    pub fn write_with_type(self, out: &mut Vec<u8>, value: &Value) -> Result<(), String> {
        if value.is_nil() {
            out.push_str("<nil>");
            return Ok(());
        }
        out.push_str(value.type_name());
        out.push(b'=');
        self.value(out, value, 0)
    }

    /// `%#v`.
    fn is_go_syntax(self) -> bool {
        self.alternate && self.letter == 'v'
    }

    fn value(self, out: &mut Vec<u8>, value: &Value, depth: usize) -> Result<(), String> {
        check_text(out.len())?;
        match (value, self.letter) {
            (Value::Nil, _) if self.is_go_syntax() => out.push_str("interface {}(nil)"),
            (Value::Nil, _) => out.push_str("<nil>"),
            (Value::Bool(truth), 'v' | 't') => self.pad(out, truth.to_string().as_bytes()),
            (Value::Int(number, _), 'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X') => {
                self.integer(out, *number)
            }
            (Value::Int(number, _), 'c' | 'q' | 'U') => self.character(out, *number),
            (Value::Float(number), 'v' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G') => {
                self.float(out, *number)
            }
            (Value::Float(_), 'b' | 'x' | 'X') => {
                return Err(format!(
                    "%{} of a floating-point number is not supported",
                    self.letter
                ));
            }
            (Value::Str(text), 'v')
            | (Value::Str(text) | Value::Bytes(text), 's' | 'q' | 'x' | 'X') => {
                self.string(out, text);
            }
            (Value::Bytes(bytes), _) => {
                let items = bytes
                    .iter()
                    .map(|&byte| Value::Int(byte.into(), IntType::Uint8));
                self.list(out, "[]byte", &items.collect::<Vec<_>>(), depth)?;
            }
            (Value::List(list), _) => self.list(out, value.type_name(), &list.items, depth)?,
            (Value::Map(map), _) => self.map(out, map, depth)?,
            (Value::Object(object), _) => self.object(out, object, depth)?,
            _ => self.mismatch(out, value)?,
        }
        Ok(())
    }

    fn mismatch(self, out: &mut Vec<u8>, value: &Value) -> Result<(), String> {
        out.push_str(format!("%!{}(", self.letter));
        Self {
            letter: 'v',
            alternate: false,
            ..self
        }
        .write_with_type(out, value)?;
        out.push(b')');
        Ok(())
    }

    /// Opens a collection, and returns its separator and its end.
    fn open(self, out: &mut Vec<u8>, type_name: &str, opening: &str) -> (&'static str, u8) {
        if self.is_go_syntax() {
            out.push_str(format!("{type_name}{{"));
            return (", ", b'}');
        }
        out.push_str(opening);
        (" ", if opening.ends_with('[') { b']' } else { b'}' })
    }

    fn list(
        self,
        out: &mut Vec<u8>,
        type_name: &str,
        items: &[Value],
        depth: usize,
    ) -> Result<(), String> {
        let (separator, end) = self.open(out, type_name, "[");
        for (index, item) in items.iter().enumerate() {
            out.push_str(if index > 0 { separator } else { "" });
            self.value(out, item, deeper(depth)?)?;
        }
        out.push(end);
        Ok(())
    }

    fn map(self, out: &mut Vec<u8>, map: &Map, depth: usize) -> Result<(), String> {
        let (separator, end) = self.open(out, map.go_type.name(), "map[");
        for (index, (key, value)) in map.entries().iter().enumerate() {
            out.push_str(if index > 0 { separator } else { "" });
            self.value(out, &Value::Str(key.clone()), depth)?;
            out.push(b':');
            self.value(out, value, deeper(depth)?)?;
        }
        out.push(end);
        Ok(())
    }

    fn object(self, out: &mut Vec<u8>, object: &Object, depth: usize) -> Result<(), String> {
        if let (Some(text), 'v' | 's' | 'q' | 'x' | 'X') = (&object.text, self.letter) {
            self.string(out, text.as_bytes());
            return Ok(());
        }
        if let Some(data) = &object.data {
            return self.value(out, data, depth);
        }
        let is_pointer = object.type_name.starts_with('*');
        let (separator, end) =
            self.open(out, object.type_name, if is_pointer { "&{" } else { "{" });
        for (index, field) in object.fields.iter().enumerate() {
            out.push_str(if index > 0 { separator } else { "" });
            if self.letter == 'v' && (self.plus || self.alternate) {
                out.push_str(format!("{}:", field.name));
            }
            self.value(out, &field.value, deeper(depth)?)?;
        }
        out.push(end);
        Ok(())
    }

    fn pad(self, out: &mut Vec<u8>, text: &[u8]) {
        if self.width == 0 {
            return out.extend_from_slice(text);
        }
        let missing = self.width.saturating_sub(text.chars().count());
        let (before, after) = if self.left {
            (0, missing)
        } else {
            (missing, 0)
        };
        out.resize(out.len() + before, if self.zeros { b'0' } else { b' ' });
        out.extend_from_slice(text);
        out.resize(out.len() + after, b' ');
    }

    fn truncate(self, text: &[u8]) -> &[u8] {
        let end = self
            .precision
            .and_then(|count| text.char_indices().nth(count));
        end.map_or(text, |(start, ..)| &text[..start])
    }

    fn string(self, out: &mut Vec<u8>, text: &[u8]) {
        let fits_backquotes = |text: &[u8]| {
            let unfit = |c: char| c.is_ascii_control() && c != '\t' || c == '`' || c == '\u{feff}';
            text.to_str().is_ok_and(|text| !text.contains(unfit))
        };
        let short = self.truncate(text);
        match self.letter {
            'x' | 'X' => self.pad(out, self.hex(text).as_bytes()),
            'q' if self.alternate && fits_backquotes(short) => {
                self.pad(out, &[b"`", short, b"`"].concat())
            }
            letter if letter == 'q' || self.is_go_syntax() => {
                let mut quoted = Vec::new();
                quote::write(&mut quoted, short, '"', self.plus && letter == 'q');
                self.pad(out, &quoted);
            }
            _ => self.pad(out, short),
        }
    }

    fn hex(self, bytes: &[u8]) -> String {
        let mut text = String::new();
        for (index, byte) in bytes
            .iter()
            .take(self.precision.unwrap_or(usize::MAX))
            .enumerate()
        {
            text += if self.space && index > 0 { " " } else { "" };
            text += if self.alternate && (self.space || index == 0) {
                "0x"
            } else {
                ""
            };
            text += &format!("{byte:02x}");
        }
        self.cased(text)
    }

    fn cased(self, text: String) -> String {
        match self.letter {
            'X' | 'E' | 'G' => text.to_ascii_uppercase(),
            _ => text,
        }
    }

    fn sign(self, negative: bool) -> &'static str {
        match (negative, self.plus && self.letter != 'v', self.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (_, _, true) => " ",
            _ => "",
        }
    }

    /// How many zeros go between a sign and digits that together take `length`.
    fn zero_fill(self, length: usize) -> usize {
        if self.zeros && !self.left {
            self.width.saturating_sub(length)
        } else {
            0
        }
    }

    fn integer(self, out: &mut Vec<u8>, number: i64) {
        let (size, sign) = (number.unsigned_abs(), self.sign(number < 0));
        let spaces = Self {
            zeros: false,
            ..self
        };
        if self.precision == Some(0) && size == 0 {
            return spaces.pad(out, b"");
        }
        let (digits, marker) = match self.letter {
            'b' => (format!("{size:b}"), "0b"),
            'o' | 'O' => (format!("{size:o}"), "0"),
            'x' | 'X' => (format!("{size:x}"), "0x"),
            _ => (size.to_string(), ""),
        };
        let fill = match self.precision {
            Some(precision) => precision.saturating_sub(digits.len()),
            None => self.zero_fill(sign.len() + digits.len()),
        };
        let digits = "0".repeat(fill) + &digits;
        let marked = self.alternate && !(marker == "0" && digits.starts_with('0'));
        let marker = if marked { marker } else { "" };
        let octal = if self.letter == 'O' { "0o" } else { "" };
        spaces.pad(
            out,
            self.cased([sign, octal, marker, &digits].concat())
                .as_bytes(),
        );
    }

    fn character(self, out: &mut Vec<u8>, code: i64) {
        let character = u32::try_from(code).ok().and_then(char::from_u32);
        let text = character.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        match self.letter {
            'c' => self.pad(out, text.as_bytes()),
            'q' => {
                let mut quoted = Vec::new();
                quote::write(&mut quoted, text.as_bytes(), '\'', self.plus);
                self.pad(out, &quoted);
            }
            _ => {
                let digits = self.precision.unwrap_or(0).clamp(4, MAX_FLOAT_DIGITS);
                let mut name = format!("U+{code:0digits$X}");
                if self.alternate && character.is_some_and(quote::is_printable) {
                    name += &format!(" '{text}'");
                }
                Self {
                    zeros: false,
                    ..self
                }
                .pad(out, name.as_bytes());
            }
        }
    }

    fn float(self, out: &mut Vec<u8>, number: f64) {
        let precision = self.precision.map(|digits| digits.min(MAX_FLOAT_DIGITS));
        let (style, precision) = match self.letter.to_ascii_lowercase() {
            'v' | 'g' => ('g', precision),
            style => (style, precision.or(Some(6))),
        };
        let spaces = Self {
            zeros: false,
            ..self
        };
        if !number.is_finite() {
            return spaces.pad(out, number::float(number, style, None).as_bytes());
        }
        let mut digits = number::float(number.abs(), style, precision);
        if self.alternate && self.letter != 'v' {
            let significant = if style == 'g' {
                precision.unwrap_or(6)
            } else {
                0
            };
            digits = with_point(&digits, significant);
        }
        let sign = self.sign(number.is_sign_negative());
        let fill = "0".repeat(self.zero_fill(sign.len() + digits.len()));
        spaces.pad(out, self.cased([sign, &fill, &digits].concat()).as_bytes());
    }
}

/// Keeps the decimal point, and trailing zeros up to `significant` digits.
fn with_point(number: &str, significant: usize) -> String {
    let (mantissa, exponent) = number.split_at(number.find('e').unwrap_or(number.len()));
    let present = mantissa
        .replace('.', "")
        .trim_start_matches('0')
        .len()
        .max(1);
    let point = if mantissa.contains('.') { "" } else { "." };
    let zeros = "0".repeat(significant.saturating_sub(present));
    [mantissa, point, &zeros, exponent].concat()
}
