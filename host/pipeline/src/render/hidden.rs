//! Keeps what went into a render from Secrets, or was decrypted in it, out of every message.

use belay_manifest::{Object, Reader, Redactor, SHORTEST_IN_MANIFESTS};

use super::ciphertext::leaves;
use super::decryptor::Secrets;

/// Each of `files` is hidden whole and line by line. In one of values, so is each value.
/// In manifests only a Secret's are, or no message could name an object.
pub fn learn<'a>(redactor: &mut Redactor, files: impl IntoIterator<Item = &'a Vec<u8>>) {
    for file in files {
        redactor.learn_value(file);
        let documents = Reader::new(true).values("", &String::from_utf8_lossy(file));
        for document in documents.unwrap_or_default() {
            match is_manifest(&document) {
                true => redactor.learn(&Object(document)),
                false => leaves(&document, &mut |it| redactor.learn_value(it.as_bytes())),
            }
        }
    }
}

/// The values in those of `files` that are no manifests, if they are long enough to be masked anywhere.
pub fn long_values(files: &[Vec<u8>]) -> Vec<String> {
    let mut values = Vec::new();
    for file in files {
        let documents = Reader::new(true).values("", &String::from_utf8_lossy(file));
        let documents = documents.unwrap_or_default();
        for document in documents.iter().filter(|it| !is_manifest(it)) {
            leaves(document, &mut |it| values.push(it));
        }
    }
    values.retain(|it| it.len() >= SHORTEST_IN_MANIFESTS);
    values
}

fn is_manifest(document: &serde_json::Value) -> bool {
    document["apiVersion"].is_string() && document["kind"].is_string()
}

pub fn learn_decrypted(redactor: &mut Redactor, secrets: &Secrets) {
    (secrets.values.iter()).for_each(|value| redactor.learn_decrypted(value));
    (secrets.lines.iter()).for_each(|line| redactor.learn_value(line.as_bytes()));
    // A templater that takes a part of a value for a placeholder names that part in its error.
    for rest in (secrets.values.iter()).flat_map(|value| value.split("${").skip(1)) {
        let name = rest.split(['}', ':']).next().unwrap_or(rest);
        redactor.learn_value(format!("`{name}` ").as_bytes());
        redactor.learn_value(format!("${{{name}:").as_bytes());
    }
}
