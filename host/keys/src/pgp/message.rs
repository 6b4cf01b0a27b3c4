//! An encrypted message, which here holds a data key.

use std::io::Read;

use aes_kw::aes::{Aes128, Aes192, Aes256};
use belay_fetch::openpgp::Reader;
use cfb_mode::cipher::consts::{U15, U16};
use cfb_mode::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit, KeyIvInit};
use flate2::read::{DeflateDecoder, ZlibDecoder};
use ocb3::Ocb3;
use ocb3::aead::{Aead, Payload};
use sha1::{Digest, Sha1};

use super::packets::{self, Packet};
use super::secret_key::{ECDH, RSA, SecretKey};
use crate::Opened;

const SESSION_KEY: u8 = 1;
const COMPRESSED: u8 = 8;
const LITERAL: u8 = 11;
const WITH_DIGEST: u8 = 18;
/// What GnuPG writes since 2.3.
const WITH_OCB: u8 = 20;
const MOST_BYTES: usize = 16 << 10;
/// Each may cost an RSA operation. `sops` writes one.
const MOST_RECIPIENTS: usize = 16;
const HIDDEN_RECIPIENT: &[u8] = &[0; 8];

pub struct Message {
    session_keys: Vec<Packet>,
    data: Packet,
}

impl Message {
    pub fn parse(armored: &str) -> Result<Self, &'static str> {
        let damaged = "its `enc` is damaged; restore the file's `sops` section";
        let packets = packets::of_file(armored.as_bytes()).filter(|_| armored.len() <= MOST_BYTES);
        let mut session_keys = packets.ok_or(damaged)?;
        let data = session_keys.pop().ok_or(damaged)?;
        session_keys.retain(|it| it.tag == SESSION_KEY);
        session_keys.truncate(MOST_RECIPIENTS);
        let is_known = |it: &Packet| matches!(it.body[..], [3, _, _, _, _, _, _, _, _, it, ..] if it == ECDH || RSA.contains(&it));
        match (data.tag, &data.body[..]) {
            (WITH_DIGEST, [1, ..]) | (WITH_OCB, [1, _, 2, ..])
                if session_keys.iter().any(is_known) =>
            {
                Ok(Self { session_keys, data })
            }
            _ => Err(
                "only RSA and ECDH keys of version 4 work without `gpg`, and ElGamal does not; add another key with `sops updatekeys`",
            ),
        }
    }

    /// `None` if it is not for `key`.
    pub fn open(&self, key: &SecretKey) -> Option<Opened> {
        self.session_keys.iter().find_map(|packet| {
            let mut fields = Reader(&packet.body);
            let id = &fields.bytes(10)?[1..9];
            [key.id(), HIDDEN_RECIPIENT].contains(&id).then_some(())?;
            if let Some(problem) = key.why_unusable() {
                return Some(Err(problem.into()));
            }
            // One answer for every fault, so that a forged file learns nothing about the key.
            match key.session_key(fields).and_then(|it| self.decrypted(&it)) {
                Some(plain) => {
                    Some(content(&plain).ok_or("it is compressed with neither ZIP nor ZLIB".into()))
                }
                None => {
                    (id == key.id()).then(|| Err("it is damaged, or its cipher is not AES".into()))
                }
            }
        })
    }

    fn decrypted(&self, session_key: &[u8]) -> Option<Vec<u8>> {
        match session_key.split_first()? {
            (7, key) => self.decrypted_by::<Aes128>(key),
            (8, key) => self.decrypted_by::<Aes192>(key),
            (9, key) => self.decrypted_by::<Aes256>(key),
            _ => None,
        }
    }

    fn decrypted_by<C>(&self, key: &[u8]) -> Option<Vec<u8>>
    where
        C: KeyInit + BlockCipherEncrypt<BlockSize = U16> + BlockCipherDecrypt,
    {
        if self.data.tag == WITH_OCB {
            return chunks(&Ocb3::<C, U15>::new_from_slice(key).ok()?, &self.data.body);
        }
        let mut plain = self.data.body.get(1..)?.to_vec();
        (cfb_mode::Decryptor::<C>::new_from_slices(key, &[0; 16]).ok()?).decrypt(&mut plain);
        let (hashed, digest) = plain.split_last_chunk::<20>()?;
        (Sha1::digest(hashed)[..] == digest[..]).then_some(())?;
        // Between a random prefix and the header of the digest's packet.
        Some(hashed.get(18..)?.strip_suffix(&[0xd3, 20])?.into())
    }
}

fn chunks(cipher: &impl Aead<NonceSize = U15>, body: &[u8]) -> Option<Vec<u8>> {
    let (header, rest) = body.split_first_chunk::<4>()?;
    let (start, rest) = rest.split_first_chunk::<15>()?;
    let (sealed, last_tag) = rest.split_last_chunk::<16>()?;
    let open = |index: usize, msg: &[u8], total: &[u8]| {
        let (mut nonce, index) = (*start, (index as u64).to_be_bytes());
        nonce[7..]
            .iter_mut()
            .zip(index)
            .for_each(|(it, byte)| *it ^= byte);
        let aad = &[&[0xc0 | WITH_OCB][..], header, &index, total].concat();
        cipher.decrypt(&nonce.into(), Payload { msg, aad }).ok()
    };
    let (chunks, mut plain) = (sealed.chunks((64 << header[3].min(16)) + 16), Vec::new());
    for (index, chunk) in chunks.clone().enumerate() {
        plain.extend(open(index, chunk, &[])?);
    }
    open(chunks.len(), last_tag, &(plain.len() as u64).to_be_bytes())?;
    Some(plain)
}

fn content(plain: &[u8]) -> Option<Vec<u8>> {
    let mut packets = packets::of_bytes(plain)?;
    if let Some(compressed) = packets.iter().find(|it| it.tag == COMPRESSED) {
        let reader: Box<dyn Read> = match compressed.body.split_first()? {
            (0, bytes) => Box::new(bytes),
            (1, bytes) => Box::new(DeflateDecoder::new(bytes)),
            (2, bytes) => Box::new(ZlibDecoder::new(bytes)),
            _ => return None,
        };
        let mut inner = Vec::new();
        reader
            .take(MOST_BYTES as u64)
            .read_to_end(&mut inner)
            .ok()?;
        packets = packets::of_bytes(&inner)?;
    }
    let mut fields = Reader(&packets.iter().find(|it| it.tag == LITERAL)?.body);
    let (_format, _name, _date) = (fields.byte()?, fields.counted(1)?, fields.bytes(4)?);
    Some(fields.0.into())
}
