//! Webhook signatures and envelopes, with no database in sight.
//!
//! One delivery goes through [`Endpoint::open`]. The provider's `definition` names a `signature`
//! scheme, which proves the bytes, and the fields from which `envelope` says what event they are.
//!
//! ```
//! use webhook_ledger_core::Endpoint;
//!
//! let acme = Endpoint::new(r#"{"definition": {"header": "X-Acme-Signature", "id": "/id"}}"#)?;
//! let keys = [acme.key("a secret").unwrap()];
//! let body = br#"{"id": "evt_1"}"#;
//! let (_, signature) = acme.sign(body, "", &keys[0], 1_700_000_000).unwrap().remove(0);
//!
//! let delivery = acme.open(body, Some(&signature), &keys, 1_700_000_005).unwrap();
//! assert_eq!(delivery.events[0].id, "evt_1");
//! # Ok::<(), serde_json::Error>(())
//! ```

#![forbid(unsafe_code)]
#![cfg_attr(test, allow(clippy::unwrap_used))]

mod batch;
mod definition;
mod endpoint;
mod envelope;
mod form;
mod headers;
mod idempotency;
mod json;
mod key;
mod options;
mod payload;
mod signature;
mod time;
mod verdict;

#[cfg(test)]
mod properties;

pub use endpoint::{Delivery, Endpoint};
pub use envelope::Event;
pub use form::form_json;
pub use headers::Headers;
pub use idempotency::{idempotency_key, stable_hash};
pub use key::{Flaw, Key, is_placeholder};
pub use payload::{jsonb_text, weight};
pub use signature::verify_by_shape;
pub use verdict::{Cause, Rejection};
