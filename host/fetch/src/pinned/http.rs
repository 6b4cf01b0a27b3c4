//! A file or an archive on a web server.

use belay_manifest::MAX_INPUT_BYTES;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{NOT_AS_LOCKED, Pin, off_thread};
use crate::ErrorKind::Content;
use crate::fetcher::check_digest;
use crate::oci::Digest;
use crate::pins::Question;
use crate::web::{self, Web};
use crate::{Failure, Fetcher, Files, Pinned, SourceKind, archive};

const CHANGED: &str = "the file has changed; if that is as it should be, give its new digest";

impl Fetcher {
    /// A file and what tells it from a later one, unless that is still `tag`.
    pub async fn get_unless(
        &self,
        url: &str,
        tag: Option<String>,
    ) -> Result<Option<(Option<String>, Vec<u8>)>, Failure> {
        let (web, url) = self.web(url)?;
        web.get_unless(&url, tag, MAX_INPUT_BYTES).await
    }

    pub(crate) async fn pin_file(
        &self,
        url: &str,
        digest: Option<&Digest>,
    ) -> Result<Pin, Failure> {
        // A query tells one file from another, but may hold a token.
        let query = url.split_once('?').map(|it| Digest::of(it.1.as_bytes()));
        let query = query.map(|it| format!("query {:.16}", it.hex()));
        let wanted = digest.map(Digest::to_string).or(query).unwrap_or_default();
        let question = Question {
            kind: SourceKind::File,
            url,
            name: "",
            wanted: &wanted,
            is_fixed: digest.is_some(),
        };
        let ask = |locked: Option<Pinned>| async move {
            match locked {
                Some(locked) => Ok(Pin::of(locked)),
                None => self.find_file(url, digest).await,
            }
        };
        self.settle(question, ask).await
    }

    async fn find_file(&self, url: &str, digest: Option<&Digest>) -> Result<Pin, Failure> {
        let (web, url) = self.web(url)?;
        let keep = |bytes: Vec<u8>, digest: Digest| {
            self.keep(&web.origin(&url), digest.as_str(), &bytes);
            std::future::ready(Ok(digest))
        };
        let digest = match digest {
            Some(digest) => digest.clone(),
            None => self.poll(&web, &url, "digest", keep).await?,
        };
        Ok(Pin {
            digest: digest.to_string(),
            ..Pin::default()
        })
    }

    pub(crate) async fn file(&self, url: &str, pin: &Pin) -> Result<Vec<u8>, Failure> {
        let (web, url) = self.web(url)?;
        let hint = if pin.is_locked {
            NOT_AS_LOCKED
        } else {
            CHANGED
        };
        self.download(&web, &url, Some(&pin.digest), hint).await
    }

    pub(super) async fn file_files(&self, url: &str, pin: &Pin) -> Result<Files, Failure> {
        let (bytes, url) = (self.file(url, pin).await?, web::parse(url)?);
        off_thread(move || {
            if archive::is_archive(&bytes) {
                return archive::unpack(&bytes).map_err(|error| Content.because(error));
            }
            let mut files = Files::default();
            files.insert(&file_name(&url), bytes).map(|()| files)
        })
        .await
    }

    pub(crate) fn web(&self, url: &str) -> Result<(Web, Url), Failure> {
        let url = web::parse(url)?;
        Ok((Web::new(self.credentials()?.login_for(&url))?, url))
    }

    /// `hint` is for when the file has another digest.
    pub(super) async fn download(
        &self,
        web: &Web,
        url: &Url,
        digest: Option<&str>,
        hint: &'static str,
    ) -> Result<Vec<u8>, Failure> {
        let checked = async {
            let bytes = web.get(url, MAX_INPUT_BYTES).await?;
            check_digest(&bytes, digest).map_err(|it| it.advising(hint))?;
            Ok(bytes)
        };
        self.cached(&web.origin(url), digest, checked).await
    }
}

/// Templaters go by a file's extension, so one without any is taken for YAML.
fn file_name(url: &Url) -> String {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    match path
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_start_matches('.')
    {
        "" => "download.yaml".into(),
        name if name.contains('.') => name.into(),
        name => format!("{name}.yaml"),
    }
}
