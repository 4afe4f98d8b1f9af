//! A provider's definition, as `providers/*.json` and `webhook.define_provider` give it.
//!
//! `sql/providers/check.sql` judges a definition and words the refusal. Here one is only read, and
//! whatever can be read is safe to run.

mod field;
mod format;
mod many;
mod template;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use field::{Choice, Field, Fields, Place};
pub use format::Format;
pub use many::Many;
pub use template::{Part, Template};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub scheme: Scheme,
    pub header: Many<String>,
    #[serde(flatten)]
    pub signing: Signing,
    pub key: Many<KeyForm>,
    /// How the provider's other keys start, which people give by mistake.
    pub not_keys: Vec<String>,
    #[serde(flatten)]
    pub fields: Fields,
    pub time_is_utc: bool,
    pub object_prefixes: Vec<String>,
    #[serde(deserialize_with = "crate::options::joined")]
    pub suggested_id: Field,
    pub id_scope: Many<IdScope>,
    /// SQL judges what these two lead to.
    pub mode: Option<Mode>,
    pub account: Option<String>,
    pub batch: Option<String>,
    pub batch_item: Option<String>,
    /// What is read differently from a form.
    pub form: Option<Fields>,
    pub handshakes: Vec<Handshake>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    #[default]
    Header,
    /// Whichever common shape the header's value has.
    AnyHmac,
    Adyen,
    Sns,
}

/// A signature that travels in a header.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Signing {
    pub format: Format,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub signs: Template,
    pub timestamp_header: Many<String>,
    pub timestamp_pointer: Option<String>,
    pub timestamp_unit: Unit,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    HmacSha1,
    #[default]
    HmacSha256,
    HmacSha512,
    Ed25519,
    RsaSha1,
    RsaSha256,
    RsaSha512,
    EcdsaP256,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    Hex,
    /// Stripe's libraries compare the text, so upper case does not match there or here.
    LowerHex,
    Base64,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum KeyForm {
    Text,
    Hex,
    Base64,
    /// Base64 after an optional `whsec_`, or an Ed25519 public key after `whpk_`.
    Whsec,
    /// A public key or a certificate.
    Pem,
    /// Of a chain, the first.
    Certificate,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Seconds,
    Milliseconds,
    Rfc3339,
}

/// For some events, one more part of the id, or another id.
#[derive(Deserialize)]
pub struct IdScope {
    pub types: Option<Vec<String>>,
    /// The one key that the body must have, with no other.
    pub sole_key: Option<String>,
    pub add: Option<IdPart>,
    #[serde(rename = "use")]
    pub instead: Option<IdPart>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum IdPart {
    /// A pointer, or `type` for the event's type.
    Text(String),
    /// A digest of an object's members.
    Digest {
        fields: String,
        #[serde(default)]
        except: Vec<String>,
    },
}

/// Where a body says whether it is a test event.
#[derive(Deserialize)]
pub struct Mode {
    pub at: String,
}

#[derive(Deserialize)]
pub struct Handshake {
    /// The text that each pointer must lead to.
    pub when: BTreeMap<String, String>,
}

impl Algorithm {
    pub fn is_hmac(self) -> bool {
        matches!(self, Self::HmacSha1 | Self::HmacSha256 | Self::HmacSha512)
    }
}

impl Definition {
    pub fn key_forms(&self) -> &[KeyForm] {
        match &*self.key {
            [] if self.signing.algorithm.is_hmac() => &[KeyForm::Text],
            [] => &[KeyForm::Pem],
            forms => forms,
        }
    }

    pub fn signs_in_body(&self) -> bool {
        matches!(self.scheme, Scheme::Adyen | Scheme::Sns)
    }
}
