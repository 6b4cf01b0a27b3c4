//! `@ytt:url`. It escapes as Go does, and leaves the parts of a URL as they were written.

use std::collections::BTreeMap;

use belay_go::url::{IN_SEGMENT, IN_USER, escape, escape_query, is_scheme, unescape};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use starlark::values::{Heap, Value};

use super::Object;
use crate::error::{Result, bail, error};
use crate::runtime::{self, Args, Maps, Native, Vm};
use crate::yaml::{Kind, Node};

const PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'{')
    .add(b'}');

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("path_segment_encode", |vm, args| {
        recode(vm, args, |text| Ok(escape(text.as_bytes(), IN_SEGMENT)))
    }),
    ("path_segment_decode", |vm, args| recode(vm, args, decode)),
    ("query_param_value_encode", |vm, args| {
        recode(vm, args, |text| Ok(escape_query(text.as_bytes())))
    }),
    ("query_param_value_decode", |vm, args| {
        recode(vm, args, decode_query)
    }),
    ("query_params_encode", encode_params),
    ("query_params_decode", decode_params),
    ("parse", |vm, args| {
        Ok(Url::parse(args.strings::<1>()?[0])?.into_value(vm.heap()))
    }),
];

fn recode<'v>(
    vm: &Vm<'v, '_, '_>,
    args: Args<'v>,
    how: fn(&str) -> Result<String>,
) -> Result<Value<'v>> {
    let [text] = args.strings()?;
    Ok(vm.heap().alloc(how(text)?))
}

fn decode(text: &str) -> Result<String> {
    let bytes = unescape(text).map_err(|it| error!("{it}: `%` needs two hexadecimal digits"))?;
    String::from_utf8(bytes).map_err(|_| error!("the decoded text is not UTF-8"))
}

fn decode_query(text: &str) -> Result<String> {
    decode(&text.replace('+', " "))
}

fn encode_params<'v>(vm: &mut Vm<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [params] = args.exactly()?;
    let (params, mut pairs) = (runtime::to_node(params)?, Vec::new());
    let malformed = || error!("expected a dict of lists of strings");
    if params.kind() != Some(Kind::Map) {
        return Err(malformed());
    }
    for (key, values) in super::sorted(&params)? {
        if values.kind() != Some(Kind::Array) {
            return Err(malformed());
        }
        for item in values.items() {
            let value = item.value.as_str().ok_or_else(malformed)?;
            let pair = [key, value].map(|it| escape_query(it.as_bytes()));
            pairs.push(pair.join("="));
        }
    }
    Ok(vm.heap().alloc(pairs.join("&")))
}

fn decode_params<'v>(vm: &mut Vm<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let ([query], mut params) = (args.strings()?, BTreeMap::<_, Vec<Node>>::new());
    for pair in query.split(['&', ';']).filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        params
            .entry(decode_query(key)?)
            .or_default()
            .push(decode_query(value)?.into());
    }
    let params = Node::map(
        params
            .into_iter()
            .map(|(key, values)| (key, Node::array(values))),
    );
    runtime::from_node(vm.heap(), &params, Maps::Dicts)
}

#[derive(Clone, Default)]
struct Url {
    /// Up to the user or the host, such as `https://`.
    start: String,
    /// A name, and perhaps a password.
    user: Option<(String, Option<String>)>,
    host: String,
    port: String,
    rest: String,
}

impl Url {
    fn parse(text: &str) -> Result<Self> {
        if text.starts_with(':') || text.contains(|c: char| c.is_ascii_control()) {
            bail!("a URL cannot start with `:` or hold a control character");
        }
        let (mut url, mut rest) = (Self::default(), text);
        if let Some((scheme, after)) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))
        {
            (url.start, rest) = (scheme.to_lowercase() + ":", after);
        }
        if let Some(after) = rest.strip_prefix("//") {
            let authority;
            (authority, rest) = after.split_at(after.find(['/', '?', '#']).unwrap_or(after.len()));
            url.start.push_str("//");
            url.read_authority(authority)?;
        } else if url.start.is_empty()
            && rest
                .split(['/', '?', '#'])
                .next()
                .is_some_and(|first| first.contains(':'))
        {
            bail!("first path segment in URL cannot contain colon");
        }
        let (path, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        url.rest = utf8_percent_encode(path, PATH).to_string() + query;
        Ok(url)
    }

    fn read_authority(&mut self, authority: &str) -> Result<()> {
        let mut address = authority;
        if let Some((user, after)) = authority.rsplit_once('@') {
            self.user = Some(match user.split_once(':') {
                Some((name, password)) => (decode(name)?, Some(decode(password)?)),
                None => (decode(user)?, None),
            });
            address = after;
        }
        let colon = address.rfind(':').filter(|_| !address.ends_with(']'));
        let (host, port) = address.split_at(colon.unwrap_or(address.len()));
        if host.contains(' ') || !port.chars().skip(1).all(|c| c.is_ascii_digit()) {
            bail!("invalid host or port in URL");
        }
        (self.host, self.port) = (host.into(), port.into());
        Ok(())
    }

    fn into_value(mut self, heap: Heap<'_>) -> Value<'_> {
        let (mut user, mut credentials) = (Value::new_none(), String::new());
        if let Some((name, password)) = self.user.take() {
            let parts: Vec<_> = [&name]
                .into_iter()
                .chain(&password)
                .map(|p| escape(p.as_bytes(), IN_USER))
                .collect();
            credentials = parts.join(":") + "@";
            user = Object::new(heap, "url.user")
                .field("name", heap.alloc(name))
                .field(
                    "password",
                    password.map_or(user, |password| heap.alloc(password)),
                )
                .getter("string", parts.join(":"))
                .finish("@ytt:url.user");
        }
        let text = [
            &*self.start,
            &credentials,
            &self.host,
            &self.port,
            &self.rest,
        ]
        .concat();
        Object::new(heap, "url.value")
            .field("user", user)
            .getter("string", text)
            .getter("hostname", self.host.trim_matches(['[', ']']))
            .method("without_user", move |vm, args| {
                args.exactly().map(|[]| self.clone().into_value(vm.heap()))
            })
            .finish("@ytt:url.value")
    }
}
