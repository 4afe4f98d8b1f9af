//! Turns a secret, as its provider issues it, into a key.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use rsa::pkcs8::DecodePublicKey;
use x509_cert::Certificate;
use x509_cert::der::{Document, Encode};

use crate::definition::{Algorithm, Definition, KeyForm};

/// A secret in each of its provider's forms that it can be read in.
#[derive(Clone)]
pub struct Key {
    pub(crate) readings: Vec<Material>,
    /// When the certificate that it came from expires, in Unix time.
    pub expires_at_seconds: Option<u64>,
}

#[derive(Clone)]
pub enum Material {
    Shared(Vec<u8>),
    Ed25519(Box<ed25519_dalek::VerifyingKey>),
    Rsa(rsa::PublicKey),
    P256(p256::ecdsa::VerifyingKey),
}

/// What is wrong with a secret. `sql/providers/keys.sql` has the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Empty,
    TooLong,
    Whitespace,
    Placeholder,
    OtherKey,
    Unreadable,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Key(hidden)")
    }
}

impl Key {
    pub const MAX_SECRET_BYTES: usize = 64 * 1024;

    pub(crate) fn text(secret: &str) -> Self {
        Self { readings: vec![Material::Shared(secret.into())], expires_at_seconds: None }
    }

    pub(crate) fn parse(definition: &Definition, secret: &str) -> Result<Self, Flaw> {
        let (forms, algorithm) = (definition.key_forms(), definition.signing.algorithm);
        let trimmed = secret.trim_start_matches('\u{FEFF}').trim();
        // PEM ends in a line break by nature, so only there is outer whitespace harmless.
        let may_be_pem = forms.contains(&KeyForm::Pem) || forms.contains(&KeyForm::Certificate);
        if trimmed.is_empty() {
            return Err(Flaw::Empty);
        } else if secret.len() > Self::MAX_SECRET_BYTES {
            return Err(Flaw::TooLong);
        } else if trimmed != secret && !may_be_pem {
            return Err(Flaw::Whitespace);
        } else if is_placeholder(trimmed) {
            return Err(Flaw::Placeholder);
        } else if definition.not_keys.iter().any(|prefix| trimmed.starts_with(prefix)) {
            return Err(Flaw::OtherKey);
        }
        let leaf = may_be_pem.then(|| leaf(trimmed)).flatten();
        let read = |form: &KeyForm| {
            let bytes = match (form, trimmed.strip_prefix("whpk_")) {
                // Anyone could sign with the text of a public key.
                (KeyForm::Text, Some(_)) if forms.contains(&KeyForm::Whsec) => return None,
                (KeyForm::Text, _) => trimmed.into(),
                (KeyForm::Hex, _) => hex::decode(trimmed).ok()?,
                (KeyForm::Base64, _) => BASE64.decode(trimmed).ok()?,
                (KeyForm::Whsec, Some(public)) => {
                    return material(Algorithm::Ed25519, BASE64.decode(public).ok()?);
                }
                (KeyForm::Whsec, None) => {
                    BASE64.decode(trimmed.strip_prefix("whsec_").unwrap_or(trimmed)).ok()?
                }
                (KeyForm::Pem, _) if leaf.is_none() => {
                    Document::from_pem(trimmed).ok()?.1.into_vec()
                }
                (KeyForm::Pem | KeyForm::Certificate, _) => leaf.as_ref()?.0.clone(),
            };
            material(algorithm, bytes)
        };
        let readings: Vec<_> = forms.iter().filter_map(read).collect();
        if readings.is_empty() {
            return Err(Flaw::Unreadable);
        }
        Ok(Self { readings, expires_at_seconds: leaf.map(|(_, expiry)| expiry) })
    }
}

/// Whether a secret, after up to three words such as `whsec_`, is only what stands in for one in a
/// manual or a broken script. Anyone could sign with it.
pub fn is_placeholder(secret: &str) -> bool {
    const WORDS: [&str; 6] = ["...", "…", "undefined", "null", "none", "changeme"];
    let is_name = |text: &str, more: &str| {
        text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    let after_a_word = |text: &&str| -> Option<usize> {
        let word = text.split_once('_')?.0;
        (word.len() <= 8 && word.bytes().all(|b| b.is_ascii_alphabetic())).then_some(word.len() + 1)
    };
    std::iter::successors(Some(secret), |text| Some(&text[after_a_word(text)?..])).take(4).any(
        |rest| {
            let between = |start, end| rest.strip_prefix(start)?.strip_suffix(end);
            WORDS.iter().any(|word| rest.eq_ignore_ascii_case(word))
                || between("${", "}").is_some_and(|name| is_name(name, "_"))
                || between("<", ">").is_some_and(|words| is_name(words, "_ -'."))
        },
    )
}

/// A public key is in DER. One on a curve may also be the bare point.
fn material(algorithm: Algorithm, bytes: Vec<u8>) -> Option<Material> {
    use Algorithm::{EcdsaP256, Ed25519, HmacSha1, HmacSha256, HmacSha512};
    match algorithm {
        HmacSha1 | HmacSha256 | HmacSha512 => {
            (!bytes.is_empty()).then_some(Material::Shared(bytes))
        }
        Ed25519 => ed25519_dalek::VerifyingKey::try_from(&bytes[..])
            .ok()
            .or_else(|| DecodePublicKey::from_public_key_der(&bytes).ok())
            .map(|key| Material::Ed25519(Box::new(key))),
        EcdsaP256 => p256::ecdsa::VerifyingKey::from_sec1_bytes(&bytes)
            .ok()
            .or_else(|| DecodePublicKey::from_public_key_der(&bytes).ok())
            .map(Material::P256),
        _ => DecodePublicKey::from_public_key_der(&bytes).ok().map(Material::Rsa),
    }
}

/// The public key and the expiry of a chain's first certificate.
fn leaf(pem: &str) -> Option<(Vec<u8>, u64)> {
    let chain = Certificate::load_pem_chain(pem.as_bytes()).ok()?;
    let leaf = chain.first()?.tbs_certificate();
    let public_key = leaf.subject_public_key_info().to_der().ok()?;
    Some((public_key, leaf.validity().not_after.to_unix_duration().as_secs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_hides_the_key() {
        assert_eq!(format!("{:?}", Key::text("abc")), "Key(hidden)");
    }
}
