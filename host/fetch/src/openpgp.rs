//! Reads files of OpenPGP packets, for signatures and for decryption alike.

use std::io::Read;

use pgp::armor::Dearmor;
use pgp::packet::{Packet, PacketParser};
use pgp::types::Tag;

/// The content of each armoured block whose kind starts with `kind`.
pub fn dearmored(text: &str, kind: &str) -> Option<Vec<u8>> {
    let (begin, mut bytes) = (format!("-----BEGIN PGP {kind}"), Vec::new());
    for block in text.split(&begin).skip(1) {
        // A key that was pasted into YAML may be indented, or lack its blank line.
        let (title, rest) = block.split_once('\n')?;
        let lines = rest.lines().map(str::trim);
        let lines = Vec::from_iter(lines.filter(|it| !it.is_empty() && !it.contains(':')));
        let block = format!("{begin}{}\n\n{}\n", title.trim_end(), lines.join("\n"));
        Dearmor::new(block.as_bytes())
            .read_to_end(&mut bytes)
            .ok()?;
    }
    Some(bytes)
}

pub struct Framed {
    pub tag: Tag,
    pub body: Vec<u8>,
    /// `None` if it is not understood, which need not spoil those around it.
    pub packet: Option<Packet>,
}

/// `None` if they are cut short, or are no packets.
pub fn packets(bytes: &[u8]) -> Option<Vec<Framed>> {
    let (mut parser, mut all) = (PacketParser::new(bytes), Vec::new());
    while let Some(reader) = parser.next_ref() {
        let (mut reader, mut body) = (reader.ok()?, Vec::new());
        let header = reader.packet_header();
        reader.read_to_end(&mut body).ok()?;
        let (tag, packet) = (header.tag(), Packet::from_reader(header, &body[..]).ok());
        all.push(Framed { tag, body, packet });
    }
    Some(all)
}
