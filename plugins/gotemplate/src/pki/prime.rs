//! Finds primes for RSA keys.
//!
//! `crypto-primes` alone needs much of a render's time limit for one large key, since
//! WebAssembly has no 128-bit products. So a sieve and a Fermat test on narrow limbs throw out
//! the composites first. That only saves time: the crate still judges whatever is left.

use bigdecimal::num_bigint::BigUint;
use chacha20::ChaCha20Rng;
use crypto_primes::{Flavor, is_prime};
use rsa::BoxedUint;
use rsa::rand_core::Rng;

/// For up to 2,048 bits, a whole column of products fits a `u64` without carrying.
const LIMB_BITS: usize = 28;
const MASK: u64 = (1 << LIMB_BITS) - 1;
/// How many odd numbers are tried from one random start.
const WINDOW: usize = 4096;

/// Its two top bits are set, so the product of two has twice the bits.
pub fn random_prime(bits: usize, random: &mut ChaCha20Rng) -> BoxedUint {
    assert!(bits <= 2048 && bits.is_multiple_of(8));
    let small_primes = odd_primes_below(128 * bits);
    loop {
        let mut bytes = vec![0; bits / 8];
        random.fill_bytes(&mut bytes);
        bytes[0] |= 0b1100_0000;
        let start = BigUint::from_bytes_be(&bytes) | BigUint::from(1_u8);
        let found = sieve(&start, &small_primes)
            .filter(|candidate| candidate.bits() == bits as u64 && passes_fermat(candidate))
            .map(|candidate| BoxedUint::from_be_slice_vartime(&candidate.to_bytes_be()))
            .find(|candidate| is_prime(Flavor::Any, candidate));
        if let Some(prime) = found {
            return prime;
        }
    }
}

fn strike(marks: &mut [bool], first: usize, step: usize) {
    (marks.iter_mut().skip(first).step_by(step)).for_each(|mark| *mark = true);
}

fn odd_primes_below(limit: usize) -> Vec<usize> {
    let (mut is_composite, mut primes) = (vec![false; limit], Vec::new());
    for number in (3..limit).step_by(2) {
        if !is_composite[number] {
            primes.push(number);
            strike(&mut is_composite, number.saturating_mul(number), 2 * number);
        }
    }
    primes
}

/// The odd numbers from `start` on that none of `primes` divides.
fn sieve(start: &BigUint, primes: &[usize]) -> impl Iterator<Item = BigUint> {
    let (digits, mut is_composite) = (start.to_u32_digits(), vec![false; WINDOW]);
    for &prime in primes {
        let append = |rest: u64, &digit| (rest << 32 | u64::from(digit)) % prime as u64;
        let gap = (prime - digits.iter().rfold(0, append) as usize) % prime;
        strike(&mut is_composite, (gap + gap % 2 * prime) / 2, prime);
    }
    let left = (0..WINDOW).filter(move |&index| !is_composite[index]);
    left.map(move |index| start + 2 * index)
}

/// Whether 2 to the power of `number - 1` leaves 1, worked out in Montgomery form.
fn passes_fermat(number: &BigUint) -> bool {
    // The spare bits let every square stay below twice the modulus without a subtraction.
    let count = (number.bits() as usize + 3).div_ceil(LIMB_BITS);
    let limbs = |of: &BigUint| -> Vec<u64> {
        let limb = |index: usize| (of >> (index * LIMB_BITS)).iter_u64_digits().next();
        (0..count).map(|it| limb(it).unwrap_or(0) & MASK).collect()
    };
    let (modulus, one) = (
        limbs(number),
        (BigUint::from(1_u8) << (count * LIMB_BITS)) % number,
    );
    let refine =
        |inverse: u64, _| inverse.wrapping_mul(inverse.wrapping_mul(modulus[0]).wrapping_add(2));
    let negated_inverse = (0..5).fold(1, refine);
    let (mut power, mut quotient, mut next) = (limbs(&one), vec![0; count], vec![0; count]);
    for position in (0..number.bits()).rev() {
        let (doubling, mut column) = (u8::from(position > 0 && number.bit(position)), 0);
        for at in 0..2 * count {
            let (low, high) = (at.saturating_sub(count - 1), at.min(count - 1));
            let pairs = at.div_ceil(2).saturating_sub(low);
            let middle = if at % 2 == 0 { power[at / 2].pow(2) } else { 0 };
            let square = 2 * crosswise(&power[low..][..pairs], &power[..=high]) + middle;
            column += square << doubling;
            column += crosswise(&quotient[low..at.min(count)], &modulus[..=high]);
            if at < count {
                quotient[at] = column.wrapping_mul(negated_inverse) & MASK;
                column += quotient[at] * modulus[0];
            } else {
                next[at - count] = column & MASK;
            }
            column >>= LIMB_BITS;
        }
        std::mem::swap(&mut power, &mut next);
    }
    power == limbs(&one) || power == limbs(&(one + number))
}

/// The sum of products of `left` from its start with `right` from its end.
#[inline(always)]
fn crosswise(left: &[u64], right: &[u64]) -> u64 {
    // In fours, because the sandbox looks at its clock in every turn of a loop.
    let (fours, left) = left.as_chunks::<4>();
    let (right, others) = right.split_at(right.len() - 4 * fours.len());
    let mut sum = 0;
    for (a, b) in fours.iter().zip(others.as_chunks::<4>().0.iter().rev()) {
        sum += a[0] * b[3] + a[1] * b[2] + a[2] * b[1] + a[3] * b[0];
    }
    let rest = left.iter().zip(right.iter().rev());
    rest.fold(sum, |sum, (a, b)| sum + a * b)
}

#[cfg(test)]
mod tests {
    use rsa::rand_core::SeedableRng;

    use super::*;

    #[test]
    fn the_filters_agree_with_plain_arithmetic() {
        let (one, two) = (BigUint::from(1_u8), BigUint::from(2_u8));
        let primes = odd_primes_below(100);
        for bits in [53, 56, 81, 127] {
            let start = (&one << bits) - 2001_u32;
            let odd = || (0..300_u32).map(|index| &start + 2 * index);
            let want = odd().filter(|it| primes.iter().all(|&prime| it % prime != BigUint::ZERO));
            assert!(want.zip(sieve(&start, &primes)).all(|(a, b)| a == b));
            for number in odd() {
                let want = two.modpow(&(&number - 1_u8), &number) == one;
                assert_eq!(passes_fermat(&number), want, "{number}");
            }
        }
    }

    #[test]
    fn the_widest_limbs_do_not_overflow() {
        let below = |gap: u32| (BigUint::from(1_u8) << 2048) - gap;
        assert!(passes_fermat(&below(1557)) && !passes_fermat(&below(3)));
    }

    #[test]
    fn a_prime_has_its_top_bits_set() {
        let prime = random_prime(256, &mut ChaCha20Rng::from_seed([1; 32]));
        assert!(prime.bit_width() == 256 && prime.bit_vartime(254));
    }
}
