//! What stands for an encrypted value where the key is missing, and the host allows that.
//!
//! It is made from the ciphertext alone, so it changes when that does.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::sealed::{Opened, START};

/// `path` leads to the value. For a file that is encrypted whole, it is the file's name.
pub fn of<'a>(sealed: &'a str, path: &[String]) -> Option<Opened<'a>> {
    let fields = sealed.strip_prefix(START)?.strip_suffix(']')?;
    let kind = fields.rsplit_once(",type:")?.1;
    let digest = Sha256::digest(sealed);
    let number = u16::from_be_bytes([digest[0], digest[1]]).max(1);
    let text = match kind {
        "int" => number.to_string(),
        "float" => format!("{number}.5"),
        // The ciphertext is as long as the word.
        "bool" => {
            let data = fields.strip_prefix("data:")?.split(',').next()?;
            (BASE64_STANDARD.decode(data).ok()?.len() == "True".len()).to_string()
        }
        "time" => format!("2000-01-01T00:00:00.{number}1Z"),
        _ => {
            // Twenty such letters are a valid name, and valid base64 too.
            let word = format!("encrypted{:.11}", hex::encode(digest));
            let text = in_format_of(path.last().map_or("", String::as_str), word);
            match path {
                [.., field, _] if field == "data" || field == "binaryData" => {
                    BASE64_STANDARD.encode(text)
                }
                _ => text,
            }
        }
    };
    let bytes = text.into();
    Some(Opened { bytes, kind })
}

/// A value that is named like a file may be parsed as one.
fn in_format_of(name: &str, word: String) -> String {
    let name = name.to_lowercase();
    match name.rsplit_once('.').map(|it| it.1) {
        Some("yaml" | "yml") => format!("{{}} # {word}\n"),
        Some("json" | "dockerconfigjson") => format!("{{\"{word}\": {{}}}}"),
        Some("env") => format!("# {word}\n"),
        _ => word,
    }
}
