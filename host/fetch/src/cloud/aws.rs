//! AWS: an IAM role for a ServiceAccount, and Signature Version 4.

use std::sync::LazyLock;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use regex_lite::Regex;
use serde::Deserialize;

use super::{Call, Identity, configured, text};
use crate::ErrorKind::Setting;
use crate::Failure;
use crate::oci::Digest;

pub(super) const ROLE: &str = "eks.amazonaws.com/role-arn";
const AUDIENCE: &str = "sts.amazonaws.com";
const KEYS: &str = "/AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// URLs, in place of those of a region.
    pub sts: Option<String>,
    pub ecr: Option<String>,
    /// Further hosts that stand for ECR, and the region that they are in.
    pub registries: Vec<String>,
    pub region: Option<String>,
}

/// Not `Debug`, so that it cannot end up in a message.
#[derive(Clone)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    /// Empty for keys that do not expire.
    pub session_token: String,
}

/// Other names below amazonaws.com, such as S3's, have hosts that anyone can take.
pub fn is_region(text: &str) -> bool {
    static REGION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[a-z]{2}(-[a-z]+)+-\d+$").expect("it is valid"));
    REGION.is_match(text)
}

/// The URL of `service`, such as `sts`, in `region`.
pub fn endpoint(service: &str, region: &str) -> Result<String, Failure> {
    if !is_region(region) {
        return Err(Setting.because(format!("`{region}` is not a region of AWS")));
    }
    let china = if region.starts_with("cn-") { ".cn" } else { "" };
    Ok(format!("https://{service}.{region}.amazonaws.com{china}/"))
}

impl Identity {
    /// Of the role that the ServiceAccount's annotation names.
    pub async fn aws_keys(&self, region: &str) -> Result<Keys, Failure> {
        let settings = configured(&self.clouds.settings.aws, "aws")?;
        let url = (settings.sts.clone()).map_or_else(|| endpoint("sts", region), Ok)?;
        let role = self.required(ROLE).await?;
        let assume = async {
            let token = self.account.token(AUDIENCE).await?;
            let session = format!("belay.{:.58}", self.name().replace('/', "."));
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("Version", "2011-06-15"),
                ("RoleArn", &role),
                ("RoleSessionName", &session),
                ("WebIdentityToken", &token),
            ];
            (Call::form(&url, &form)?.hiding(&token))
                .send(self.network(), KEYS)
                .await
        };
        let keys = self.reused(&[&url, &role], assume).await?;
        Ok(Keys {
            id: text(&keys["AccessKeyId"]),
            secret: text(&keys["SecretAccessKey"]),
            session_token: text(&keys["SessionToken"]),
        })
    }
}

impl Call {
    /// An action of a JSON API, such as `TrentService.Decrypt`. It is yet to be signed.
    pub fn aws(url: &str, target: &str, body: &serde_json::Value) -> Result<Self, Failure> {
        let call = Self::new(url, "application/x-amz-json-1.1", body.to_string())?;
        Ok(call.header("x-amz-target", target))
    }

    /// For a URL with no query and nothing escaped in its path, as those of the services are.
    pub fn signed(mut self, keys: &Keys, region: &str, service: &str, now: Timestamp) -> Self {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        self = self.header("x-amz-date", &time);
        if !keys.session_token.is_empty() {
            let token = &keys.session_token;
            self = self.hiding(token).header("x-amz-security-token", token);
        }
        let mut headers = self.headers.clone();
        headers.push(("host", crate::web::server(&self.url)));
        headers.sort();
        let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
        let lines = String::from_iter(headers.iter().map(|(name, it)| format!("{name}:{it}\n")));
        let hash = |text: &str| Digest::of(text.as_bytes()).hex().to_owned();
        let (path, body) = (self.url.path(), hash(&self.body));
        let request = hash(&format!("POST\n{path}\n\n{lines}\n{names}\n{body}"));
        let scope = format!("{time:.8}/{region}/{service}/aws4_request");
        let message = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request}");
        let first = format!("AWS4{}", keys.secret).into_bytes();
        let signature = hex::encode(scope.split('/').chain([&*message]).fold(first, mac));
        let credential = format!("Credential={}/{scope}", keys.id);
        self.header(
            "authorization",
            format!("AWS4-HMAC-SHA256 {credential}, SignedHeaders={names}, Signature={signature}"),
        )
    }
}

fn mac(key: Vec<u8>, text: &str) -> Vec<u8> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The case `post-x-www-form-urlencoded` of AWS's test suite for Signature Version 4.
    #[test]
    fn signs_as_aws_does() {
        let keys = Keys {
            id: "AKIDEXAMPLE".into(),
            secret: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
            session_token: String::new(),
        };
        let call = Call::form("https://example.amazonaws.com/", &[("Param1", "value1")]).unwrap();
        let now = "2015-08-30T12:36:00Z".parse().unwrap();
        assert_eq!(
            call.signed(&keys, "us-east-1", "service", now)
                .headers
                .pop()
                .unwrap()
                .1,
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date, \
             Signature=ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"
        );
    }
}
