//! Serves the contract's imports, each through the call's meters.

use wasmtime::Result;

use super::NO_EXTRA;
use super::bindings::belay::plugin::{
    errors, extension, granted, log, random, remembered, source, types,
};
use crate::guest::{Guest, bytes_from};
use crate::{
    Budget, EntryKind, HostError, HostErrorKind, Level, Problem, Query, Remote, TemplaterHost,
};

/// The outer error traps; the inner one goes to the plugin.
type Answer<T> = Result<Result<T, errors::HostError>>;

/// [`Guest::ask`] for a call that the host may refuse.
fn ask<T>(
    guest: &mut Guest,
    arguments: &[&str],
    call: impl FnOnce(&dyn TemplaterHost, Budget) -> Result<T, HostError>,
    weigh: impl FnOnce(&T) -> usize,
) -> Answer<T> {
    let argument_bytes = arguments.iter().map(|text| text.len()).sum();
    let answer = guest.ask(argument_bytes, call, |answer| match answer {
        Ok(value) => weigh(value),
        Err(error) => error.message.len(),
    })?;
    Ok(answer.map_err(Into::into))
}

fn or_empty(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default()
}

impl types::Host for Guest {}

impl errors::Host for Guest {}

impl log::Host for Guest {
    fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        self.charge(message.len())?;
        let level = match level {
            log::Level::Debug => Level::Debug,
            log::Level::Info => Level::Info,
            log::Level::Warn => Level::Warn,
        };
        self.log.write(level, message);
        Ok(())
    }

    fn abort(&mut self, message: String) -> Result<()> {
        Err(Problem::Panicked(message).into())
    }
}

impl random::Host for Guest {
    fn bytes(&mut self, count: u32) -> Result<Vec<u8>> {
        let count = count as usize;
        let generate = |host: &dyn TemplaterHost, _| {
            if let Some(seed) = host.next_seed() {
                return Ok(bytes_from(&seed, count));
            }
            let mut bytes = vec![0; count];
            getrandom::fill(&mut bytes).map(|()| bytes)
        };
        // Charged as an argument, so that too many are refused before they are made.
        let bytes = self.ask(count, generate, |_| 0)?;
        bytes.map_err(|error| wasmtime::format_err!("the system gave no random bytes: {error}"))
    }
}

impl source::Host for Guest {
    fn kind_of(&mut self, path: String) -> Answer<source::EntryKind> {
        let kind = ask(self, &[&path], |host, _| host.kind_of(&path), |_| 0)?;
        Ok(kind.map(Into::into))
    }

    fn list_directory(&mut self, path: String) -> Answer<Vec<source::Entry>> {
        let list = |host: &dyn TemplaterHost, _| {
            let mut entries = host.list(&path)?;
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            let entries = entries.into_iter().map(|entry| source::Entry {
                name: entry.name,
                kind: entry.kind.into(),
            });
            Ok(entries.collect::<Vec<_>>())
        };
        ask(self, &[&path], list, |entries| {
            (entries.iter().map(|e| size_of_val(e) + e.name.len())).sum()
        })
    }

    fn read(&mut self, path: String) -> Answer<Vec<u8>> {
        let read = |host: &dyn TemplaterHost, budget| host.read(&path, budget);
        ask(self, &[&path], read, Vec::len)
    }
}

impl remembered::Host for Guest {
    fn remember(&mut self, key: String, candidate: String) -> Answer<String> {
        let remember = |host: &dyn TemplaterHost, _| host.remember(&key, candidate.clone());
        ask(self, &[&key, &candidate], remember, String::len)
    }

    fn recall(&mut self, key: String) -> Answer<Option<String>> {
        let recall = |host: &dyn TemplaterHost, _| host.recall(&key);
        ask(self, &[&key], recall, |value| or_empty(value).len())
    }

    fn replace(&mut self, key: String, value: String) -> Answer<()> {
        let store = |host: &dyn TemplaterHost, _| host.store(&key, &value);
        ask(self, &[&key, &value], store, |()| 0)
    }
}

impl granted::Host for Guest {
    fn lookup(&mut self, query: granted::Query) -> Answer<Vec<String>> {
        let extra = query.extra;
        let query = Query {
            api_version: query.api_version,
            kind: query.kind,
            namespace: query.namespace,
            name: query.name,
        };
        let (namespace, name) = (or_empty(&query.namespace), or_empty(&query.name));
        ask(
            self,
            &[&query.api_version, &query.kind, namespace, name, &extra],
            |host, budget| host.lookup(&query, budget),
            |objects| objects.iter().map(String::len).sum(),
        )
    }

    fn resolve_image(&mut self, reference: String) -> Answer<String> {
        let resolve = |host: &dyn TemplaterHost, budget| host.resolve_image(&reference, budget);
        ask(self, &[&reference], resolve, String::len)
    }

    fn fetch(&mut self, remote: granted::Remote) -> Answer<granted::Fetched> {
        let extra = remote.extra;
        let remote = Remote {
            kind: remote.kind,
            url: remote.url,
            name: remote.name,
            version: remote.version,
            digest: remote.digest,
        };
        let [name, version, digest] = [&remote.name, &remote.version, &remote.digest].map(or_empty);
        let fetched = ask(
            self,
            &[&remote.kind, &remote.url, name, version, digest, &extra],
            |host, budget| host.fetch(&remote, budget),
            |fetched| fetched.path.len(),
        )?;
        Ok(fetched.map(|fetched| granted::Fetched {
            path: fetched.path,
            kind: fetched.kind.into(),
            extra: NO_EXTRA.into(),
        }))
    }
}

impl extension::Host for Guest {
    fn call(&mut self, name: String, argument: String) -> Answer<String> {
        let call = |host: &dyn TemplaterHost, budget| host.call(&name, &argument, budget);
        ask(self, &[&name, &argument], call, String::len)
    }
}

impl From<EntryKind> for source::EntryKind {
    fn from(kind: EntryKind) -> Self {
        match kind {
            EntryKind::File => Self::File,
            EntryKind::Directory => Self::Directory,
        }
    }
}

impl From<HostError> for errors::HostError {
    fn from(error: HostError) -> Self {
        Self {
            kind: match error.kind {
                HostErrorKind::NotFound => errors::ErrorKind::NotFound,
                HostErrorKind::NotGranted => errors::ErrorKind::NotGranted,
                HostErrorKind::Unsupported => errors::ErrorKind::Unsupported,
                HostErrorKind::Failed => errors::ErrorKind::Failed,
            },
            message: error.message,
        }
    }
}
