//! AWS KMS.

use reqwest::Url;
use ring::hmac;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::attempt::Attempt;
use crate::request::{Request, parse, server};
use crate::{Holder, MasterKey, Opened};

/// As STS and the `aws` program call them.
const FIELDS: [&str; 3] = ["AccessKeyId", "SecretAccessKey", "SessionToken"];
const VARIABLES: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];

struct Region<'a> {
    name: &'a str,
    domain: &'a str,
}

pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let region = Region::of(key.field("arn")).ok_or("the file's `arn` is malformed")?;
    let (profile, role) = (key.field("aws_profile"), key.field("role"));
    let mut login = attempt.login(&format!("aws {profile}"), || {
        log_in(attempt, &region, profile)
    })?;
    if !role.is_empty() {
        let assume = || {
            assume(
                attempt,
                &region,
                role,
                |request| sign(request, &login, &region, "sts"),
                &[("Action", "AssumeRole")],
            )
        };
        login = attempt.login(&format!("aws {profile} {role}"), assume)?;
    }
    let body = json!({"KeyId": key.field("arn"), "CiphertextBlob": key.field("enc"), "EncryptionContext": key.context});
    let url = region.server(attempt.holder, "kms")?;
    let mut request = Request::new(url, "application/x-amz-json-1.1", body.to_string());
    (request.headers).push(("x-amz-target".into(), "TrentService.Decrypt".into()));
    sign(&mut request, &login, &region, "kms");
    let advice = "check that the login has not expired, and has `kms:Decrypt` on that key";
    attempt.post(&request, advice)?.bytes("/Plaintext")
}

impl<'a> Region<'a> {
    /// It becomes part of a server's name, so nothing else may pass: `kms.s3.amazonaws.com` is a bucket.
    fn of(arn: &'a str) -> Option<Self> {
        let ["arn", partition, "kms", name, _, _, ..] = Vec::from_iter(arn.split(':'))[..] else {
            return None;
        };
        let (words, number) = name.rsplit_once('-')?;
        let is_word = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_lowercase());
        let domain = match partition {
            "aws-cn" => "amazonaws.com.cn",
            "aws-eusc" => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let is_region = words.contains('-') && words.split('-').all(is_word);
        (is_region && number.parse::<u8>().is_ok()).then_some(Self { name, domain })
    }

    fn server(&self, holder: &Holder, service: &str) -> Result<Url, String> {
        let own = server(
            holder,
            &format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()),
        )?;
        let usual = parse(&format!("{service}.{}.{}", self.name, self.domain));
        (own.or(server(holder, "AWS_ENDPOINT_URL")?).or(usual))
            .ok_or("the file's `arn` is malformed".into())
    }
}

/// As JSON with the [`FIELDS`]. A profile that the file names comes first, as for `sops`.
fn log_in(attempt: &Attempt, region: &Region, profile: &str) -> Result<String, String> {
    let holder = attempt.holder;
    let profile = Some(profile).filter(|it| holder.is_user && !it.is_empty());
    if profile.is_none() {
        if let Some(login) = access_key(|name| holder.get(name)) {
            return Ok(login);
        }
        let token = holder.file("AWS_WEB_IDENTITY_TOKEN_FILE", None)?;
        if let Some((token, role)) = token.zip(holder.get("AWS_ROLE_ARN")) {
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("WebIdentityToken", &token),
            ];
            return assume(attempt, region, role, |_| {}, &form);
        }
    }
    let profile = profile.or(holder.get("AWS_PROFILE"));
    let file = holder.file("AWS_SHARED_CREDENTIALS_FILE", Some(".aws/credentials"))?;
    let (file, header) = (
        file.unwrap_or_default(),
        format!("[{}]", profile.unwrap_or("default")),
    );
    let lines = file
        .lines()
        .map(str::trim)
        .skip_while(|it| *it != header)
        .skip(1);
    let pairs = lines
        .take_while(|it| !it.starts_with('['))
        .filter_map(|it| it.split_once('='));
    let stored = |name: &str| {
        Some(
            pairs
                .clone()
                .find(|it| it.0.trim().eq_ignore_ascii_case(name))?
                .1
                .trim(),
        )
    };
    if let Some(login) = access_key(stored).filter(|_| stored("role_arn").is_none()) {
        return Ok(login);
    }
    let profile = profile.map(|it| format!("--profile={it}"));
    let words = ["aws", "configure", "export-credentials", "--format=process"];
    let words = Vec::from_iter(words.into_iter().chain(profile.as_deref()));
    let advice = holder.how_to_set("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    Ok(String::from_utf8_lossy(&attempt.login_by(&words, &[], &advice)?).into())
}

fn access_key<'a>(find: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let [id, secret, session] = VARIABLES.map(find);
    Some(json!({FIELDS[0]: id?, FIELDS[1]: secret?, FIELDS[2]: session}).to_string())
}

fn assume(
    attempt: &Attempt,
    region: &Region,
    role: &str,
    sign: impl Fn(&mut Request),
    form: &[(&str, &str)],
) -> Result<String, String> {
    let common = [
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", "belay"),
    ];
    let mut request = Request::form(
        region.server(attempt.holder, "sts")?,
        &[form, &common].concat(),
    );
    sign(&mut request);
    let reply = attempt.post(
        &request,
        &format!("check that the login may assume the role {role}"),
    )?;
    let action = form[0].1;
    let at = format!("/{action}Response/{action}Result/Credentials");
    reply.text(&format!("{at}/AccessKeyId"))?;
    Ok(reply.body.pointer(&at).unwrap_or_default().to_string())
}

fn sign(request: &mut Request, login: &str, region: &Region, service: &str) {
    let login: Value = serde_json::from_str(login).unwrap_or_default();
    let [id, secret, session] = FIELDS.map(|it| login[it].as_str().unwrap_or_default());
    let time = jiff::Timestamp::now()
        .strftime("%Y%m%dT%H%M%SZ")
        .to_string();
    let headers = &mut request.headers;
    headers.extend([
        ("host".into(), request.url.authority().into()),
        ("x-amz-date".into(), time.clone()),
    ]);
    headers.extend((!session.is_empty()).then(|| ("x-amz-security-token".into(), session.into())));
    headers.sort();
    let names = Vec::from_iter(headers.iter().map(|it| it.0.as_str())).join(";");
    let lines = String::from_iter(
        headers
            .iter()
            .map(|(name, value)| format!("{name}:{value}\n")),
    );
    let digest = |text: &str| hex::encode(Sha256::digest(text));
    let canonical = format!(
        "POST\n{}\n\n{lines}\n{names}\n{}",
        request.url.path(),
        digest(&request.body)
    );
    let scope = format!("{}/{}/{service}/aws4_request", &time[..8], region.name);
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(&canonical));
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
            .as_ref()
            .into()
    };
    let signature = hex::encode(
        scope
            .split('/')
            .chain([&*text])
            .fold(format!("AWS4{secret}").into(), mac),
    );
    let value = format!(
        "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"
    );
    headers.push(("authorization".into(), value));
}
