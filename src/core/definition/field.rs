//! Where an event's id, type, object and time are.

use serde::Deserialize;

use super::many::Many;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    pub id: Field,
    #[serde(rename = "type")]
    pub event_type: Field,
    pub object: Field,
    pub time: Field,
}

/// The first choice that the delivery has.
pub type Field = Many<Choice>;

#[derive(Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Choice {
    One(Place),
    All { join: Vec<Place> },
}

#[derive(Deserialize, PartialEq)]
#[serde(from = "String")]
pub enum Place {
    Pointer(String),
    /// The names that it goes by.
    Header(Vec<String>),
    BodySha256,
}

impl From<String> for Place {
    fn from(text: String) -> Self {
        match text.strip_prefix("header:") {
            Some(names) => Self::Header(names.split('|').map(str::to_owned).collect()),
            None if text == "body_sha256" => Self::BodySha256,
            None => Self::Pointer(text),
        }
    }
}

impl Choice {
    pub fn places(&self) -> &[Place] {
        match self {
            Self::One(place) => std::slice::from_ref(place),
            Self::All { join } => join,
        }
    }
}
