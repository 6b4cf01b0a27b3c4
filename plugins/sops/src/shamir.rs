//! Joins the shares of a data key that is split among key groups.
//!
//! A share has one value of a polynomial over AES's field for each byte of the key, and then
//! the point at which they were taken. The key is the polynomials' values at zero.

/// `None` if the shares cannot be of one key.
pub fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let shares = (shares.iter().map(|it| it.split_last())).collect::<Option<Vec<_>>>()?;
    let mut key = vec![0; shares.first()?.1.len()];
    for (index, &(&point, values)) in shares.iter().enumerate() {
        let mut weight = 1;
        for (_, &(&other, _)) in shares.iter().enumerate().filter(|it| it.0 != index) {
            weight = times(weight, times(other, inverse(point ^ other)?));
        }
        (values.len() == key.len()).then_some(())?;
        for (byte, &value) in key.iter_mut().zip(values) {
            *byte ^= times(value, weight);
        }
    }
    Some(key)
}

/// Without a branch on either factor, which may be secret.
fn times(mut left: u8, right: u8) -> u8 {
    let mut product = 0;
    for bit in 0..8 {
        product ^= left * (right >> bit & 1);
        left = (left << 1) ^ (0x1b * (left >> 7));
    }
    product
}

fn inverse(value: u8) -> Option<u8> {
    (1..=u8::MAX).find(|&it| times(value, it) == 1)
}
