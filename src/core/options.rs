//! The options of a source that bear on reading a delivery. `sql/providers/options.sql` checks them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::definition::{Choice, Field, Many, Place};

#[derive(Deserialize)]
#[serde(default)]
pub struct Options {
    pub tolerance_seconds: u64,
    /// An id that the user chose in place of the provider's.
    #[serde(deserialize_with = "joined")]
    pub event_id: Field,
    pub topic_arns: Vec<String>,
    pub signature_header: String,
    /// Those that a definition signs are among these.
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tolerance_seconds: 300,
            event_id: Field::default(),
            topic_arns: Vec::new(),
            signature_header: "x-signature".into(),
            others: BTreeMap::new(),
        }
    }
}

pub fn joined<'de, D: Deserializer<'de>>(input: D) -> Result<Field, D::Error> {
    Ok(Many::One(match Many::<Place>::deserialize(input)? {
        Many::One(place) => Choice::One(place),
        Many::List(join) => Choice::All { join },
    }))
}
