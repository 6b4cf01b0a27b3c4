//! A chart in a repository or a registry, unpacked.

use super::{Pin, off_thread};
use crate::ErrorKind::Content;
use crate::artifact::{self, LOGIN_ADVICE};
use crate::{Failure, Fetcher, Files, archive, charts, web};

impl Fetcher {
    pub(super) async fn pin_chart(
        &self,
        repository: &str,
        name: &str,
        version: &str,
    ) -> Result<Pin, Failure> {
        let version = Some(version).filter(|it| !it.is_empty());
        if repository.starts_with("oci://") {
            let url = format!("{}/{name}", repository.trim_end_matches('/'));
            return self.pin_artifact(&url, version).await;
        }
        let (web, repository) = self.web(repository)?;
        let (name, range) = (name.to_owned(), version.unwrap_or("*").to_owned());
        let (index, question) = (
            web::below(&repository, charts::INDEX),
            format!("chart {name} {range}"),
        );
        let choose = |index: Vec<u8>, _| {
            off_thread(move || {
                let listed =
                    charts::choose(&charts::Index::read(&index)?, &repository, &name, &range)?;
                Ok(Pin {
                    name: listed.version,
                    digest: listed.digest.unwrap_or_default(),
                    address: listed.url.into(),
                })
            })
        };
        let pin = self.poll(&web, &index, &question, choose).await;
        let pin =
            pin.map_err(|problem| problem.reworded(|it| format!("{}: {it}", charts::INDEX)))?;
        if pin.address.starts_with("oci://") {
            let (url, tag) = artifact::split_version(&pin.address);
            return self.pin_artifact(url, tag.or(Some(&pin.name))).await;
        }
        Ok(pin)
    }

    async fn pin_artifact(&self, url: &str, version: Option<&str>) -> Result<Pin, Failure> {
        let found = self.registry_of(url)?.locate(version).await;
        let (_, version, layer) =
            found.map_err(|it| it.reworded(|it| it.replace(LOGIN_ADVICE, "")))?;
        Ok(Pin {
            name: version,
            digest: layer.digest.to_string(),
            address: url.into(),
        })
    }

    pub(super) async fn chart_files(&self, repository: &str, pin: &Pin) -> Result<Files, Failure> {
        let bytes = if pin.address.starts_with("oci://") {
            let digest = pin.digest.parse().map_err(artifact::explain)?;
            self.layer(&pin.address, digest, belay_manifest::MAX_INPUT_BYTES)
                .await?
        } else {
            // The repository's login, which goes to no other server.
            let ((web, _), url) = (self.web(repository)?, web::parse(&pin.address)?);
            let digest = Some(pin.digest.as_str()).filter(|it| !it.is_empty());
            let bytes = self.download(&web, &url, digest).await;
            bytes.map_err(|problem| problem.reworded(|it| format!("version {}: {it}", pin.name)))?
        };
        let files = off_thread(move || archive::unpack(&bytes).map_err(|it| Content.because(it)));
        let files = files.await?.without_top_directory();
        match files.get(archive::CHART_FILE) {
            Some(_) => Ok(files),
            None => Err(format!("it has no {}", archive::CHART_FILE).into()),
        }
    }
}
