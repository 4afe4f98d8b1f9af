//! A provider's definition with a source's options: the entry point of this crate.

use serde::Deserialize;

use crate::batch::Batch;
use crate::definition::{Definition, Scheme};
use crate::envelope::{Envelope, Event};
use crate::form::form_json;
use crate::headers::Headers;
use crate::json::{self, Found};
use crate::key::{Flaw, Key};
use crate::options::Options;
use crate::signature::{self, Request};
use crate::verdict::{Cause, Rejection};

const MAX_HANDSHAKE_BYTES: usize = 64 * 1024;

#[derive(Deserialize)]
pub struct Endpoint {
    definition: Definition,
    #[serde(default)]
    options: Options,
}

/// One or more events, in the order of the body.
#[derive(Debug, PartialEq, Eq)]
pub struct Delivery<'a> {
    pub events: Vec<Event<'a>>,
    /// Where only a checksum of the body is signed. The ledger holds it to its first body.
    pub transmission_id: Option<String>,
}

impl Endpoint {
    /// From a JSON object with a `definition` and `options`.
    pub fn new(settings: &str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(settings)
    }

    pub fn key(&self, secret: &str) -> Result<Key, Flaw> {
        Key::parse(&self.definition, secret)
    }

    /// Verifies a delivery, then identifies its events: all of them or none.
    pub fn open<'a>(
        &self,
        body: &'a [u8],
        sig: Option<&str>,
        keys: &[Key],
        now_seconds: i64,
    ) -> Result<Delivery<'a>, Rejection> {
        let Self { definition, options } = self;
        let headers = &Headers::parse(sig.filter(|_| !definition.signs_in_body()))?;
        let verify = |body| {
            signature::verify(definition, &Request { body, headers, options, keys, now_seconds })
        };
        let authentic = |key| move |rejection| Rejection { signed_by: Some(key), ..rejection };
        let split = || self.batch().map_or(Ok(vec![body]), |batch| batch.split(body));

        let (items, transmission_id): (Vec<(&[u8], usize)>, _) = if definition.signs_in_body() {
            if json::is_deep(body) {
                return Err(Cause::NoSignedObject.into());
            }
            let items = split().map_err(before_verification)?;
            let verified = items.into_iter().map(|item| Ok((item, verify(item)?.key)));
            (verified.collect::<Result<_, Rejection>>()?, None)
        } else {
            let proof = verify(body)?;
            let items = self.refuse_handshake(body).and_then(|()| Ok(split()?));
            let items = items.map_err(authentic(proof.key))?;
            (items.into_iter().map(|item| (item, proof.key)).collect(), proof.transmission_id)
        };
        let envelope = self.envelope(headers, None, None);
        let events = items
            .into_iter()
            .map(|(item, key)| envelope.identify(item, Some(key)).map_err(authentic(key)));
        Ok(Delivery { events: events.collect::<Result<_, _>>()?, transmission_id })
    }

    /// Identifies an unsigned body that a trusted caller fetched. What the caller gives wins.
    pub fn recover<'a>(
        &self,
        body: &'a [u8],
        event_id: Option<&str>,
        event_type: Option<&str>,
    ) -> Result<Delivery<'a>, Rejection> {
        let items = self.batch().map_or(Ok(vec![body]), |batch| batch.split_fetched(body))?;
        if items.len() > 1 && event_id.is_some() {
            return Err(Cause::OneIdForMany.into());
        }
        let envelope = self.envelope(&Headers::Signature(""), event_id, event_type);
        match items.into_iter().map(|item| envelope.identify(item, None)).collect() {
            Ok(events) => Ok(Delivery { events, transmission_id: None }),
            Err(Rejection { cause: Cause::NoId | Cause::NoIdHeader, .. }) => {
                Err(Cause::NoIdToRecover.into())
            }
            Err(rejection) => Err(rejection),
        }
    }

    /// The headers that sign a test delivery, under lower-case names. `headers` are its others, as
    /// a JSON object. `None` if that takes more than a shared secret and a header.
    pub fn sign(
        &self,
        body: &[u8],
        headers: &str,
        key: &Key,
        now_seconds: i64,
    ) -> Option<Vec<(String, String)>> {
        let headers = &Headers::parse(Some(headers)).unwrap_or(Headers::Signature(""));
        let request = Request {
            body,
            headers,
            options: &self.options,
            keys: std::slice::from_ref(key),
            now_seconds,
        };
        match self.definition.scheme {
            Scheme::Adyen | Scheme::Sns => None,
            _ => signature::sign(&self.definition, &request),
        }
    }

    /// The hex HMAC of a text, with which some handshakes are answered.
    pub fn hmac(&self, key: &Key, text: &str) -> Option<String> {
        signature::hmac(self.definition.signing.algorithm, key, &[text.as_bytes().into()])
            .map(hex::encode)
    }

    fn refuse_handshake(&self, body: &[u8]) -> Result<(), Rejection> {
        if self.definition.handshakes.is_empty() || body.len() > MAX_HANDSHAKE_BYTES {
            return Ok(());
        }
        let form = self.definition.form.as_ref().and_then(|_| form_json(body));
        let handshakes = self.definition.handshakes.iter();
        let pointers =
            Vec::from_iter(handshakes.clone().flat_map(|h| h.when.keys().map(String::as_str)));
        let found = json::select(form.as_deref().unwrap_or(body), &pointers).unwrap_or_default();
        let mut texts = found.into_iter().map(|Found { value, .. }| value?.lossy_text());
        for (index, handshake) in handshakes.enumerate() {
            let misses = handshake
                .when
                .values()
                .filter(|wanted| texts.next().flatten().as_ref() != Some(wanted));
            if misses.count() == 0 {
                return Err(Cause::Handshake.with(index));
            }
        }
        Ok(())
    }

    fn batch(&self) -> Option<Batch<'_>> {
        Some(Batch {
            list: self.definition.batch.as_ref()?,
            item: self.definition.batch_item.as_deref(),
        })
    }

    fn envelope<'a>(
        &'a self,
        headers: &'a Headers<'a>,
        given_id: Option<&'a str>,
        given_type: Option<&'a str>,
    ) -> Envelope<'a> {
        Envelope {
            definition: &self.definition,
            options: &self.options,
            headers,
            given_id,
            given_type,
        }
    }
}

/// Where the signatures are inside the items, a body without items has no signature.
fn before_verification(cause: Cause) -> Cause {
    match cause {
        Cause::NoBatch | Cause::EmptyBatch => Cause::NoItems,
        Cause::NotJson => Cause::NoSignedObject,
        Cause::BatchTwice => Cause::KeyTwice,
        other => other,
    }
}
