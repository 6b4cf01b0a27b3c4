//! PEM blocks.

use bstr::ByteSlice;
use data_encoding::BASE64;

pub fn write(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64.encode(line)).collect();
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    )
}

/// The label and content of the first block. Text around it is skipped.
pub fn read(text: &[u8]) -> Option<(&[u8], Vec<u8>)> {
    let (label, rest) = text
        .split_once_str("-----BEGIN ")?
        .1
        .split_once_str("-----")?;
    let body = rest.split_once_str("-----END ")?.0;
    let digits: Vec<u8> = body
        .iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace())
        .collect();
    Some((label, BASE64.decode(&digits).ok()?))
}
