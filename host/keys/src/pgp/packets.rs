//! OpenPGP's armor and framing.

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_fetch::openpgp::Reader;

pub struct Packet {
    pub tag: u8,
    pub body: Vec<u8>,
}

/// Unlike a key's, a message's packet may come in parts, or have no length.
fn packet(fields: &mut Reader) -> Option<Packet> {
    let header = fields.byte().filter(|it| it & 0x80 != 0)?;
    if header & 0x40 == 0 {
        let length = match header & 3 {
            3 => fields.0.len(),
            size => fields.number(1 << size)?,
        };
        let (tag, body) = (header >> 2 & 15, fields.bytes(length)?.into());
        return Some(Packet { tag, body });
    }
    let (tag, mut body) = (header & 63, Vec::new());
    loop {
        let (length, is_last) = match fields.number(1)? {
            length @ ..192 => (length, true),
            high @ 192..224 => (((high - 192) << 8) + fields.number(1)? + 192, true),
            255 => (fields.number(4)?, true),
            power => (1 << (power & 31), false),
        };
        body.extend(fields.bytes(length)?);
        if is_last {
            return Some(Packet { tag, body });
        }
    }
}

pub fn of_bytes(bytes: &[u8]) -> Option<Vec<Packet>> {
    let mut fields = Reader(bytes);
    std::iter::from_fn(|| (!fields.0.is_empty()).then(|| packet(&mut fields))).collect()
}

/// Binary, or any number of armored blocks.
pub fn of_file(bytes: &[u8]) -> Option<Vec<Packet>> {
    let text = belay_manifest::decode("", bytes).unwrap_or_default();
    let mut binary = Vec::new();
    for block in text.split("-----BEGIN PGP ").skip(1) {
        let lines = block.lines().skip(1).map(str::trim);
        let lines = lines.take_while(|it| !it.starts_with('-'));
        // Without the headers and the checksum.
        let is_data = |it: &&str| !(it.contains(':') || it.starts_with('=') && it.len() == 5);
        let body = String::from_iter(lines.filter(is_data));
        BASE64_STANDARD.decode_vec(body, &mut binary).ok()?;
    }
    of_bytes(if binary.is_empty() { bytes } else { &binary })
}
