//! Keys and certificates.
//!
//! A certificate's key is remembered for good. The certificate is issued again when what it
//! says or who signs it changes, and in the last third of its life.

use std::cell::OnceCell;

use bstr::ByteSlice;

use super::call::{Call, text};
use super::encoding::from_base64;
use super::{Function, Outcome, World, fixed};
use crate::pki::{self, Certificate, PrivateKey, Request};
use crate::template::Param::{self, Int, List, Str};
use crate::value::{Object, Value};

const TYPE: &str = "sprig.certificate";
const CERTIFICATE: Param = Param::Named(TYPE);

pub const FUNCTIONS: &[Function] = &[
    fixed("genPrivateKey", &[Str], |c| {
        let (kind, key) = (c.str(0), c.next_key("genPrivateKey", &c.str(0))?);
        text(
            c.world
                .remembered(&key, |random| pki::generate_key(&kind, random))?,
        )
    }),
    fixed("buildCustomCert", &[Str, Str], |c| {
        let (certificate, key) = (from_base64(c.bytes(0))?, from_base64(c.bytes(1))?);
        Certificate::from_pem(&certificate)?;
        pki::check_key(&key)?;
        Ok(pair(&certificate, &key))
    }),
    fixed("genCA", &[Str, Int], |c| {
        order(c, "genCA", authority(c), None, None)
    }),
    fixed("genCAWithKey", &[Str, Int, Str], |c| {
        order(c, "genCAWithKey", authority(c), None, Some(c.bytes(2)))
    }),
    fixed("genSelfSignedCert", &[Str, List, List, Int], |c| {
        order(c, "genSelfSignedCert", leaf(c)?, None, None)
    }),
    fixed(
        "genSelfSignedCertWithKey",
        &[Str, List, List, Int, Str],
        |c| {
            order(
                c,
                "genSelfSignedCertWithKey",
                leaf(c)?,
                None,
                Some(c.bytes(4)),
            )
        },
    ),
    fixed("genSignedCert", &[Str, List, List, Int, CERTIFICATE], |c| {
        order(c, "genSignedCert", leaf(c)?, Some(c.any(4)), None)
    }),
    fixed(
        "genSignedCertWithKey",
        &[Str, List, List, Int, CERTIFICATE, Str],
        |c| {
            order(
                c,
                "genSignedCertWithKey",
                leaf(c)?,
                Some(c.any(4)),
                Some(c.bytes(5)),
            )
        },
    ),
];

fn pair(certificate: &[u8], key: &[u8]) -> Value {
    Object::record(
        TYPE,
        [
            ("Cert", Value::text(certificate)),
            ("Key", Value::text(key)),
        ],
    )
    .into()
}

fn half<'a>(pair: Option<&'a Value>, name: &str) -> &'a [u8] {
    match pair {
        Some(Value::Object(pair)) => pair
            .field(name.as_bytes())
            .and_then(Value::as_text)
            .map_or(&[], |text| text),
        _ => &[],
    }
}

fn authority(c: &Call) -> Request {
    Request {
        common_name: c.str(0).into(),
        addresses: Vec::new(),
        host_names: Vec::new(),
        days: c.int(1),
        is_authority: true,
    }
}

fn leaf(c: &Call) -> Result<Request, String> {
    let strings = |index| -> Result<Vec<String>, &str> {
        let items = c.any(index).as_list().into_iter().flatten();
        let texts = items.map(|item| Some(item.as_text()?.to_str_lossy().into_owned()));
        texts
            .collect::<Option<_>>()
            .ok_or("a certificate's addresses and names must be strings")
    };
    let address = |text: &String| {
        text.parse()
            .map_err(|_| format!("`{text}` is not an IP address"))
    };
    Ok(Request {
        addresses: strings(1)?.iter().map(address).collect::<Result<_, _>>()?,
        host_names: strings(2)?,
        days: c.int(3),
        is_authority: false,
        ..authority(c)
    })
}

/// A certificate that is made only if it is used. Charts often make an authority first and
/// then find that they need none, and its key would be most of the render's time.
struct Order {
    name: String,
    request: Request,
    signer: Option<Value>,
    key_pem: Option<String>,
    made: OnceCell<Value>,
}

fn order(
    c: &mut Call,
    function: &str,
    request: Request,
    signer: Option<&Value>,
    given_key: Option<&[u8]>,
) -> Outcome {
    let key = given_key.map(PrivateKey::from_pem).transpose()?;
    let order = Order {
        name: c.next_key(function, &request.common_name)?,
        request,
        signer: signer.cloned(),
        key_pem: key.map(|key| key.to_pem()).transpose()?,
        made: OnceCell::new(),
    };
    let state = Some(Box::new(order) as _);
    Ok(Object {
        state,
        ..Object::record(TYPE, [])
    }
    .into())
}

/// Puts the certificate in place of an order for it.
pub(super) fn settle(value: &mut Value, world: &mut World) -> Result<(), String> {
    if let Value::Object(object) = value
        && let Some(order) = object.state::<Order>()
    {
        let made = order
            .made
            .get()
            .cloned()
            .map_or_else(|| issue(order, world), Ok)?;
        *value = order.made.get_or_init(|| made).clone();
    }
    Ok(())
}

fn issue(order: &Order, world: &mut World) -> Outcome {
    let (name, request, signer) = (&order.name, &order.request, order.signer.as_ref());
    let key_pem = match &order.key_pem {
        Some(given) => given.clone(),
        None => world.remembered(&format!("{name}:key"), pki::generate_certificate_key)?,
    };
    let (signer_certificate, signer_key) = (half(signer, "Cert"), half(signer, "Key"));
    let summary = format!(
        "{:?} {:?} {}",
        request.addresses, request.host_names, request.days
    );
    let inputs = [
        summary.as_bytes(),
        key_pem.as_bytes(),
        signer_certificate,
        signer_key,
    ];
    let clock = world.clock.clone();
    let is_fresh = |pem: &str| {
        Certificate::from_pem(pem.as_bytes()).is_ok_and(|issued| {
            let lifetime = issued.not_after - issued.not_before;
            lifetime <= 0 || issued.not_after - clock.seconds() > lifetime / 3
        })
    };
    let certificate = world.derived(name, &inputs, is_fresh, |random| {
        let issuer = match signer {
            Some(_) => Some((
                Certificate::from_pem(signer_certificate)?,
                PrivateKey::from_pem(signer_key)?,
            )),
            None => None,
        };
        request.issue(
            &PrivateKey::from_pem(key_pem.as_bytes())?,
            issuer.as_ref(),
            &clock,
            random,
        )
    })?;
    Ok(pair(certificate.as_bytes(), key_pem.as_bytes()))
}
