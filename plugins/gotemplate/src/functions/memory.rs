//! Keeps what is random the same from one render to the next.
//!
//! A value's key is `TEMPLATE:FUNCTION:ARGUMENTS:OCCURRENCE`. It holds no line number, and the
//! template's [`Ledger`] numbers only like calls, so that changes elsewhere rotate nothing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;

use belay_go::path;
use bstr::ByteSlice;
use chacha20::ChaCha20Rng;
use data_encoding::{BASE64, HEXLOWER};
use rsa::rand_core::SeedableRng;
use sha2::{Digest, Sha256};

use super::ledger::Ledger;
use super::{Call, Library, World};

const MAX_READABLE_BYTES: usize = 80;

#[derive(Default)]
pub struct Memory {
    ledgers: BTreeMap<Rc<str>, Ledger>,
    /// For each template, its latest run and how often each site has called in that.
    ///
    /// A template that another includes, as for a checksum, starts counting afresh
    /// under its own name, and so yields the very values that it deploys.
    runs: BTreeMap<Rc<str>, (Rc<str>, Counts)>,
}

type Counts = BTreeMap<String, usize>;

fn ledger_key(template: &str) -> String {
    format!("{template}:calls")
}

impl Call<'_, '_> {
    /// `arguments` is shown to the user, so it must be no secret.
    pub(super) fn next_key(&mut self, function: &str, arguments: &str) -> Result<String, String> {
        let within = self.site.within(|file| !path::base(file).starts_with('_'));
        let (template, way) = within.ok_or("no template is running")?;
        let call = match arguments.len() {
            ..=MAX_READABLE_BYTES => format!("{function}:{arguments}"),
            _ => format!("{function}:{}", short_hash(arguments.as_bytes())),
        };
        let World { host, memory, .. } = self.world;
        let (run, counts) = memory.runs.entry(template.clone()).or_default();
        if !Rc::ptr_eq(run, template) {
            (*run, *counts) = (template.clone(), BTreeMap::new());
        }
        let site = short_hash(&[call.as_bytes(), &way].concat());
        let count = counts.entry(site.clone()).or_default();
        *count += 1;
        let ledger = match memory.ledgers.entry(template.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let key = ledger_key(template);
                let record = host.recall(&key).map_err(|error| error.message)?;
                let ledger = Ledger::open(record.as_deref());
                place.insert(ledger.map_err(|_| format!("the remembered `{key}` is damaged"))?)
            }
        };
        let number = ledger.number(&call, format!("{site}.{count}"));
        Ok(format!("{template}:{call}:{number}"))
    }
}

impl Library<'_> {
    /// Remembers how calls were numbered. Tells whether `outputs` stand, or must be made again.
    pub fn finish(self, sources: &[&[u8]], outputs: &[&[u8]]) -> Result<bool, String> {
        let World { host, memory, .. } = self.world;
        let mut edition = adler2::Adler32::new();
        if !memory.ledgers.is_empty() {
            sources.iter().for_each(|text| edition.write_slice(text));
        }
        let is_shown = |text: &str| outputs.iter().any(|output| output.contains_str(text));
        let mut stands = true;
        for (template, ledger) in memory.ledgers {
            let closed = ledger.close(edition.checksum(), |call, number| {
                let value = host.recall(&format!("{template}:{call}:{number}"));
                let value = value.ok().flatten();
                value.is_some_and(|it| is_shown(&it) || is_shown(&BASE64.encode(it.as_bytes())))
            });
            stands &= !closed.is_renumbered;
            if let Some(record) = closed.record {
                let stored = host.replace(&ledger_key(&template), &record);
                stored.map_err(|error| error.message)?;
            }
        }
        Ok(stands)
    }
}

pub fn short_hash(bytes: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes)[..8])
}

fn digest_of(inputs: &[&[u8]]) -> String {
    let digests: Vec<u8> = inputs.iter().flat_map(Sha256::digest).collect();
    HEXLOWER.encode(&Sha256::digest(digests))
}

impl World<'_> {
    fn random(&mut self) -> Result<ChaCha20Rng, String> {
        let seed = self.host.random(32).try_into();
        Ok(ChaCha20Rng::from_seed(
            seed.map_err(|_| "the host gave no random bytes")?,
        ))
    }

    fn recall(&mut self, key: &str) -> Result<Option<String>, String> {
        self.host.recall(key).map_err(|error| error.message)
    }

    /// The value under `key`, which `make` gives the first time.
    pub(super) fn remembered(
        &mut self,
        key: &str,
        make: impl FnOnce(&mut ChaCha20Rng) -> Result<String, String>,
    ) -> Result<String, String> {
        if let Some(known) = self.recall(key)? {
            return Ok(known);
        }
        let candidate = make(&mut self.random()?)?;
        self.host
            .remember(key, &candidate)
            .map_err(|error| error.message)
    }

    /// The value under `key`, made anew when `inputs` change or it is no longer good.
    ///
    /// The inputs may be secret, so their digest is stored as a value and stays out of the key.
    pub(super) fn derived(
        &mut self,
        key: &str,
        inputs: &[&[u8]],
        is_good: impl FnOnce(&str) -> bool,
        make: impl FnOnce(&mut ChaCha20Rng) -> Result<String, String>,
    ) -> Result<String, String> {
        let (inputs_key, digest) = (format!("{key}:inputs"), digest_of(inputs));
        let is_current = self.recall(&inputs_key)?.as_ref() == Some(&digest);
        if let Some(known) = self
            .recall(key)?
            .filter(|known| is_current && is_good(known))
        {
            return Ok(known);
        }
        let value = make(&mut self.random()?)?;
        self.store_derived(key, value, &digest)
    }

    /// The value under `key`, for as long as it `is_made_from` the `inputs`.
    ///
    /// The host may put a live value in its place, which other inputs have made. So the stored
    /// digest covers the value too, and one that it does not vouch for is checked.
    pub(super) fn verified(
        &mut self,
        key: &str,
        inputs: &[&[u8]],
        is_made_from: impl FnOnce(&str) -> bool,
        make: impl FnOnce(&mut ChaCha20Rng) -> Result<String, String>,
    ) -> Result<String, String> {
        let digest = |value: &str| digest_of(&[inputs, &[value.as_bytes()]].concat());
        let vouched = self.recall(&format!("{key}:inputs"))?;
        let value = match self.recall(key)? {
            Some(known) if vouched == Some(digest(&known)) => return Ok(known),
            Some(known) if is_made_from(&known) => known,
            _ => make(&mut self.random()?)?,
        };
        let digest = digest(&value);
        self.store_derived(key, value, &digest)
    }

    fn store_derived(&mut self, key: &str, value: String, digest: &str) -> Result<String, String> {
        let stored = self
            .host
            .replace(key, &value)
            .and_then(|()| self.host.replace(&format!("{key}:inputs"), digest));
        stored.map(|()| value).map_err(|error| error.message)
    }
}
