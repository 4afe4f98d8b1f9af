//! A worker's proof that a job's lease is its own, as `sql/jobs/work.sql` writes and reads it.

use sha2::{Digest, Sha256};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// Not `Debug`, since the token is a secret.
pub struct Receipt {
    pub source: String,
    pub consumer: String,
    pub event_id: String,
    pub token: [u8; 16],
}

impl Receipt {
    pub fn read(text: &str) -> Option<Self> {
        let name = |hex: &str| String::from_utf8(hex::decode(hex).ok()?).ok();
        let mut parts = text.rsplitn(4, ':');
        Some(Self {
            token: parts.next()?.parse::<Hyphenated>().ok()?.into_uuid().into_bytes(),
            event_id: name(parts.next()?)?,
            consumer: name(parts.next()?)?,
            source: parts.next()?.to_owned(),
        })
    }

    pub fn text(&self) -> String {
        let token = Uuid::from_bytes(self.token).to_string();
        [&*self.source, &hex::encode(&self.consumer), &hex::encode(&self.event_id), &token]
            .join(":")
    }

    /// What the job's row keeps of the token.
    pub fn digest(&self) -> Vec<u8> {
        Sha256::digest(self.token).to_vec()
    }

    pub fn idempotency_key(&self) -> [u8; 16] {
        crate::idempotency_key(&["job", &self.consumer, &self.source].join("\n"), &self.event_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0f0e0d0c-0b0a-4908-8706-050403020100";

    #[test]
    fn a_source_may_hold_colons() {
        let receipt = Receipt::read(&format!("a:b:63:c3a9:{TOKEN}")).unwrap();
        assert_eq!([receipt.source, receipt.consumer, receipt.event_id], ["a:b", "c", "é"]);
    }

    #[test]
    fn anything_else_is_left_to_sql() {
        for start in ["", "63:65:", "a:6:65:", "a:63:ff:", "a:63:65: "] {
            assert!(Receipt::read(&format!("{start}{TOKEN}")).is_none(), "{start}");
        }
    }
}
