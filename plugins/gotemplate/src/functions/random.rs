//! Random strings, salted hashes and encryption. All that is random is remembered.

use std::cell::RefCell;
use std::collections::BTreeMap;

use aes::Aes256;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use chacha20::ChaCha20Rng;
use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER};
use hmac::{Hmac, KeyInit, Mac};
use rsa::rand_core::Rng;
use sha2::Sha256;

use super::call::{Call, text};
use super::encoding::from_base64;
use super::memory::short_hash;
use super::{Function, Outcome, fixed};
use crate::template::Param::{Int, Str};
use crate::value::Value;

/// What is remembered shares one Secret.
const MAX_RANDOM_BYTES: usize = 64 << 10;

pub const FUNCTIONS: &[Function] = &[
    fixed("randAlphaNum", &[Int], |c| {
        characters(c, "randAlphaNum", u8::is_ascii_alphanumeric)
    }),
    fixed("randAlpha", &[Int], |c| {
        characters(c, "randAlpha", u8::is_ascii_alphabetic)
    }),
    fixed("randNumeric", &[Int], |c| {
        characters(c, "randNumeric", u8::is_ascii_digit)
    }),
    fixed("randAscii", &[Int], |c| {
        characters(c, "randAscii", |byte| (b' '..=b'~').contains(byte))
    }),
    fixed("randBytes", &[Int], |c| {
        let count = modest(c.count(0)?)?;
        text(once(c, "randBytes", &count.to_string(), |random| {
            BASE64.encode(&bytes(random, count))
        })?)
    }),
    fixed("randInt", &[Int, Int], integer),
    fixed("uuidv4", &[], |c| text(once(c, "uuidv4", "", uuid)?)),
    fixed("shuffle", &[Str], shuffle),
    fixed("bcrypt", &[Str], |c| {
        text(hash_password(c, "bcrypt", "", c.bytes(0))?)
    }),
    fixed("htpasswd", &[Str, Str], |c| match c.str(0) {
        user if user.contains(':') => text(format!("invalid username: {user}")),
        user => text(format!(
            "{user}:{}",
            hash_password(c, "htpasswd", &user, c.bytes(1))?
        )),
    }),
    fixed("encryptAES", &[Str, Str], encrypt),
    fixed("decryptAES", &[Str, Str], decrypt),
    fixed(
        "derivePassword",
        &[Int, Str, Str, Str, Str],
        derive_password,
    ),
];

fn once(
    c: &mut Call,
    function: &str,
    arguments: &str,
    make: impl FnOnce(&mut ChaCha20Rng) -> String,
) -> Result<String, String> {
    let key = c.next_key(function, arguments)?;
    c.world.remembered(&key, |random| Ok(make(random)))
}

fn modest(count: usize) -> Result<usize, String> {
    if count > MAX_RANDOM_BYTES {
        return Err(format!(
            "a random value can be at most {} KiB long",
            MAX_RANDOM_BYTES >> 10
        ));
    }
    Ok(count)
}

fn bytes(random: &mut ChaCha20Rng, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    random.fill_bytes(&mut bytes);
    bytes
}

/// The spare 64 bits make any bias too small to find.
fn below(random: &mut ChaCha20Rng, bound: u64) -> u64 {
    ((u128::from(random.next_u64()) << 64 | u128::from(random.next_u64())) % u128::from(bound))
        as u64
}

fn characters(c: &mut Call, function: &str, is_allowed: fn(&u8) -> bool) -> Outcome {
    let count = modest(c.count(0).unwrap_or(0))?;
    text(once(c, function, &count.to_string(), |random| {
        std::iter::repeat_with(|| random.next_u32() as u8)
            .filter(is_allowed)
            .take(count)
            .map(char::from)
            .collect()
    })?)
}

fn integer(c: &mut Call) -> Outcome {
    let (low, high) = (c.int(0), c.int(1));
    if low >= high {
        return Err(format!("there is no integer from {low} up to {high}"));
    }
    let choose = |random: &mut ChaCha20Rng| {
        low.wrapping_add_unsigned(below(random, high.abs_diff(low)))
            .to_string()
    };
    let chosen = once(c, "randInt", &format!("{low},{high}"), choose)?;
    chosen
        .parse()
        .map(Value::int)
        .map_err(|_| "the remembered value is not an integer".into())
}

fn uuid(random: &mut ChaCha20Rng) -> String {
    let mut bytes = bytes(random, 16);
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16]
        .map(|group| HEXLOWER.encode(&bytes[group]))
        .join("-")
}

fn shuffle(c: &mut Call) -> Outcome {
    modest(c.bytes(0).len())?;
    let mut characters: Vec<char> = c.str(0).chars().collect();
    text(once(c, "shuffle", &short_hash(c.bytes(0)), |random| {
        for last in 1..characters.len() {
            characters.swap(last, below(random, last as u64 + 1) as usize);
        }
        characters.into_iter().collect()
    })?)
}

fn hash_password(
    c: &mut Call,
    function: &str,
    user: &str,
    password: &[u8],
) -> Result<String, String> {
    const COST: u32 = 10;
    const MAX_BYTES: usize = 72;
    if password.len() > MAX_BYTES {
        return Err(format!(
            "bcrypt takes a password of at most {MAX_BYTES} bytes"
        ));
    }
    let key = c.next_key(function, user)?;
    let mut rules = BASE64_NOPAD.specification();
    rules.symbols = format!("./{}", &rules.symbols[..62]);
    let encoding = rules.encoding().map_err(|error| error.to_string())?;
    let mut terminated = [password, &[0]].concat();
    terminated.truncate(MAX_BYTES);
    let salted = |salt: [u8; 16]| {
        let hash = bcrypt::bcrypt(COST, salt, &terminated);
        let [salt, hash] = [&salt, &hash[..23]].map(|it| encoding.encode(it));
        format!("$2a${COST}${salt}{hash}")
    };
    let salt_of = |hash: &str| {
        let salt = hash.rsplit('$').next()?.get(..22)?;
        encoding.decode(salt.as_bytes()).ok()?.try_into().ok()
    };
    c.world.verified(
        &key,
        &[password],
        |known| salt_of(known).is_some_and(|salt| salted(salt) == known),
        |random| {
            let mut salt = [0; 16];
            random.fill_bytes(&mut salt);
            Ok(salted(salt))
        },
    )
}

/// Sprig pads or cuts the password to make the key.
fn aes_key(password: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| password.get(index).copied().unwrap_or(0))
}

fn encrypt(c: &mut Call) -> Outcome {
    let (password, plain) = (c.bytes(0), c.bytes(1));
    if plain.is_empty() {
        return text("");
    }
    let key = c.next_key("encryptAES", "")?;
    text(c.world.verified(
        &key,
        &[password, plain],
        |known| {
            let sealed = from_base64(known.as_bytes()).unwrap_or_default();
            opened(password, &sealed).is_some_and(|it| it == plain)
        },
        |random| {
            let mut iv = [0; 16];
            random.fill_bytes(&mut iv);
            let cipher = cbc::Encryptor::<Aes256>::new(&aes_key(password).into(), &iv.into());
            Ok(BASE64.encode(&[&iv[..], &cipher.encrypt_padded_vec::<Pkcs7>(plain)].concat()))
        },
    )?)
}

fn opened(password: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    let (iv, blocks) = sealed.split_first_chunk::<16>()?;
    let cipher = cbc::Decryptor::<Aes256>::new(&aes_key(password).into(), iv.into());
    cipher.decrypt_padded_vec::<Pkcs7>(blocks).ok()
}

fn decrypt(c: &mut Call) -> Outcome {
    if c.bytes(1).is_empty() {
        return text("");
    }
    let plain = opened(c.bytes(0), &from_base64(c.bytes(1))?);
    text(plain.ok_or("`decryptAES` failed: the password is wrong or the text is damaged")?)
}

/// The Master Password algorithm.
fn derive_password(c: &mut Call) -> Outcome {
    let shapes: Vec<String> = match &*c.str(1) {
        "maximum" => vec![
            format!("ano{}", "x".repeat(17)),
            format!("a{}no", "x".repeat(17)),
        ],
        "long" => {
            let syllables = [
                [0, 0, 0],
                [1, 0, 0],
                [0, 1, 0],
                [0, 0, 1],
                [1, 1, 0],
                [0, 1, 1],
                [1, 0, 1],
            ];
            let words =
                syllables.map(|three| three.map(|syllable| ["Cvcv", "Cvcc"][syllable]).concat());
            words
                .iter()
                .flat_map(|word| [4, 8, 12].map(|at| format!("{}no{}", &word[..at], &word[at..])))
                .collect()
        }
        "medium" => vec!["CvcnoCvc".into(), "CvcCvcno".into()],
        "short" => vec!["Cvcn".into()],
        "basic" => vec!["aaanaaan".into(), "aannaaan".into(), "aaannaaa".into()],
        "pin" => vec!["nnnn".into()],
        other => return Err(format!("`{other}` is not a kind of password")),
    };
    let scoped = |name: &[u8]| {
        [
            b"com.lyndir.masterpassword",
            &(name.len() as u32).to_be_bytes()[..],
            name,
        ]
        .concat()
    };
    let key = master_key(c.bytes(2), scoped(c.bytes(3)))?;
    let mac = Hmac::<Sha256>::new_from_slice(&key).map_err(|error| error.to_string())?;
    let seed = mac
        .chain_update(scoped(c.bytes(4)))
        .chain_update((c.int(0) as u32).to_be_bytes())
        .finalize()
        .into_bytes();
    let shape = &shapes[usize::from(seed[0]) % shapes.len()];
    let pick = |(class, &byte): (char, &u8)| {
        let choices = password_characters(class);
        choices[usize::from(byte) % choices.len()]
    };
    text(shape.chars().zip(&seed[1..]).map(pick).collect::<Vec<_>>())
}

/// Each takes a good part of a second, and templates derive many passwords from one.
fn master_key(password: &[u8], salt: Vec<u8>) -> Result<[u8; 64], String> {
    thread_local! {
        static KNOWN: RefCell<BTreeMap<[Vec<u8>; 2], [u8; 64]>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        let given = [password.to_vec(), salt];
        if let Some(key) = known.get(&given) {
            return Ok(*key);
        }
        let mut key = [0; 64];
        let cost = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
        scrypt::scrypt(password, &given[1], &cost, &mut key).map_err(|error| error.to_string())?;
        known.insert(given, key);
        Ok(key)
    })
}

fn password_characters(class: char) -> &'static [u8] {
    const ALL: &[u8] = b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()";
    match class {
        'v' => &ALL[5..10],
        'C' => &ALL[10..31],
        'c' => &ALL[31..52],
        'a' => &ALL[..52],
        'n' => &ALL[52..62],
        'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => ALL,
    }
}
