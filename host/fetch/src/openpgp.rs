//! The fields of OpenPGP's packets (RFC 9580), for signatures and for decryption alike.

/// What is left to read.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn number(&mut self, width: usize) -> Option<usize> {
        Some((self.bytes(width)?.iter()).fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    pub fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.number(width).and_then(|count| self.bytes(count))
    }

    pub fn integer(&mut self) -> Option<&'a [u8]> {
        self.number(2).and_then(|bits| self.bytes(bits.div_ceil(8)))
    }

    /// What follows a length of one, two or five bytes.
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let length = match self.number(1)? {
            first @ ..192 => first,
            255 => self.number(4)?,
            first => ((first - 192) << 8) + self.number(1)? + 192,
        };
        self.bytes(length)
    }
}

/// `number` with the zeros in front that its encoding drops.
pub fn padded(number: &[u8], length: usize) -> Option<Vec<u8>> {
    Some([&vec![0; length.checked_sub(number.len())?], number].concat())
}
