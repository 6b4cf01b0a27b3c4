//! OpenPGP's armor and framing.

use base64::prelude::{BASE64_STANDARD, Engine};

pub struct Packet {
    pub tag: u8,
    pub body: Vec<u8>,
}

/// What is left to read.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        Some((self.take(bytes)?.iter()).fold(0, |sum, &it| sum << 8 | usize::from(it)))
    }

    /// A large integer, which follows its length in bits.
    pub fn integer(&mut self) -> Option<&'a [u8]> {
        let bits = self.number(2)?;
        self.take(bits.div_ceil(8))
    }

    /// Bytes that follow their number.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.number(1)?;
        self.take(length)
    }

    fn packet(&mut self) -> Option<Packet> {
        let header = self.byte().filter(|it| it & 0x80 != 0)?;
        if header & 0x40 == 0 {
            let length = match header & 3 {
                3 => self.0.len(),
                size => self.number(1 << size)?,
            };
            let (tag, body) = (header >> 2 & 15, self.take(length)?.into());
            return Some(Packet { tag, body });
        }
        let (tag, mut body) = (header & 63, Vec::new());
        loop {
            let (length, is_last) = match self.number(1)? {
                length @ ..192 => (length, true),
                high @ 192..224 => (((high - 192) << 8) + self.number(1)? + 192, true),
                255 => (self.number(4)?, true),
                power => (1 << (power & 31), false),
            };
            body.extend(self.take(length)?);
            if is_last {
                return Some(Packet { tag, body });
            }
        }
    }
}

pub fn of_bytes(bytes: &[u8]) -> Option<Vec<Packet>> {
    let mut fields = Fields(bytes);
    std::iter::from_fn(|| (!fields.0.is_empty()).then(|| fields.packet())).collect()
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

/// An integer is written without its leading zeros.
pub fn widened(integer: &[u8], length: usize) -> Option<Vec<u8>> {
    Some([&vec![0; length.checked_sub(integer.len())?], integer].concat())
}
