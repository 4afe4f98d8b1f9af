//! Says which event a body is: its id, type, object and time.

use sha2::{Digest, Sha256};

use crate::definition::{Choice, Definition, Field, Fields, IdPart, Part, Place, Scheme};
use crate::form::form_json;
use crate::headers::Headers;
use crate::json::{self, Found, Value};
use crate::options::Options;
use crate::time;
use crate::verdict::{Cause, Rejection};

const MAX_ID_BYTES: usize = 512;

#[derive(Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub id: String,
    /// The id that it would have without the definition's `id_scope`.
    pub former_id: Option<String>,
    pub event_type: Option<String>,
    pub object_id: Option<String>,
    pub occurred_at_unix_micros: Option<i64>,
    /// The text in the definition's `mode` and `account`.
    pub mode: Option<String>,
    pub account: Option<String>,
    /// The whole body or, from a batch, this event's part of it.
    pub raw: &'a [u8],
    /// A digest of the type and body, where the id alone cannot be trusted.
    pub replay_digest: Option<[u8; 32]>,
    /// The index of the key that signed it.
    pub signed_by: Option<usize>,
}

/// What is known about an event apart from its body.
pub struct Envelope<'a> {
    pub definition: &'a Definition,
    pub options: &'a Options,
    pub headers: &'a Headers<'a>,
    pub given_id: Option<&'a str>,
    pub given_type: Option<&'a str>,
}

/// A body, with all the values that will be wanted from it.
struct Reading<'a> {
    raw: &'a [u8],
    json: &'a [u8],
    pointers: Vec<&'a str>,
    /// `None` if it is not JSON.
    found: Option<Vec<Found<'a>>>,
}

impl<'a> Reading<'a> {
    fn at(&self, pointer: &str) -> Option<Found<'a>> {
        match self.pointers.iter().position(|read| *read == pointer) {
            Some(slot) => Some(self.found.as_ref()?[slot]),
            None => json::select(self.json, &[pointer]).ok()?.pop(),
        }
    }

    fn text(&self, pointer: &str) -> Option<String> {
        self.at(pointer)?.value?.lossy_text().filter(|text| !text.is_empty())
    }

    /// The same, with a boolean as its word.
    fn word(&self, pointer: &str) -> Option<String> {
        match self.at(pointer)?.value? {
            Value(word @ (b"true" | b"false")) => Some(String::from_utf8_lossy(word).into_owned()),
            _ => self.text(pointer),
        }
    }

    fn members(&self, pointer: &str, limit: usize) -> Option<Vec<json::Child<'a>>> {
        let value = match pointer {
            "" => Value(json::strip_bom(self.json).trim_ascii()),
            _ => self.at(pointer)?.value?,
        };
        json::children(value.is_object().then_some(value.0)?, limit).ok()?
    }

    fn has_only(&self, key: &str) -> bool {
        matches!(self.members("", 1).as_deref(), Some([member]) if *member.name == *key.as_bytes())
    }

    /// Stored in the ledger as an id, so frozen.
    fn digest(&self, pointer: &str, except: &[String]) -> Option<String> {
        let mut members = self.members(pointer, usize::MAX)?;
        members.retain(|member| !except.iter().any(|name| *name.as_bytes() == *member.name));
        let mut hasher = Sha256::new();
        for json::Child { name, value } in &members {
            [&**name, &[0], value.0, &[0]].iter().for_each(|bytes| hasher.update(bytes));
        }
        (!members.is_empty()).then(|| format!("fields-{}", hex::encode(hasher.finalize())))
    }
}

impl Envelope<'_> {
    pub fn identify<'b>(
        &self,
        raw: &'b [u8],
        signed_by: Option<usize>,
    ) -> Result<Event<'b>, Rejection> {
        let definition = self.definition;
        let form = definition.form.as_ref().and_then(|fields| Some((fields, form_json(raw)?)));
        let field = |of: fn(&Fields) -> &Field| {
            let in_form = form.as_ref().map(|(fields, _)| of(fields));
            &**in_form.filter(|field| !field.is_empty()).unwrap_or(of(&definition.fields))
        };
        let is_chosen = !self.options.event_id.is_empty();
        let id_field = if is_chosen { &*self.options.event_id } else { field(|f| &f.id) };
        let [type_field, object_field, time_field] =
            [field(|f| &f.event_type), field(|f| &f.object), field(|f| &f.time)];

        let json = form.as_ref().map_or(raw, |(_, json)| json);
        let marks = [definition.mode.as_ref().map(|mode| &*mode.at), definition.account.as_deref()];
        let pointers = Vec::from_iter(
            [id_field, type_field, object_field, time_field]
                .into_iter()
                .flat_map(places)
                .filter_map(|place| match place {
                    Place::Pointer(pointer) => Some(pointer.as_str()),
                    _ => None,
                })
                .chain(marks.into_iter().flatten()),
        );
        let body = &Reading { raw, json, found: json::select(json, &pointers).ok(), pointers };
        if body.found.is_none() && self.body_is_blurred() {
            return Err(Cause::NotJson.into());
        }

        let event_type =
            self.given_type.map(str::to_owned).or_else(|| self.read(type_field, body, None));
        let (mut id, mut former_id) = (self.id(id_field, body)?, None);
        let is_scoped =
            self.given_id.is_none() && (!is_chosen || *id_field == *definition.suggested_id);
        let scopes = if is_scoped { &*definition.id_scope } else { &[] };
        let mut is_bare = false;
        for scope in scopes {
            if scope.sole_key.as_ref().is_some_and(|key| !body.has_only(key)) {
                continue;
            }
            is_bare |= scope.sole_key.is_some();
            let is_listed = |types: &Vec<String>| event_type.iter().any(|it| types.contains(it));
            if scope.types.as_ref().is_none_or(is_listed)
                && let Some(part) = scope.add.as_ref().or(scope.instead.as_ref())
                && let Some(part) = self.scope_part(part, body, event_type.as_deref())
            {
                let new =
                    if scope.add.is_some() { format!("{id}:{}", escape(&part)) } else { part };
                former_id = Some(std::mem::replace(&mut id, new));
                break;
            }
        }
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Cause::IdLength.with(id.len()));
        }
        let unsigned = places(id_field).any(|place| {
            matches!(place, Place::Header(names) if !definition.signing.signs.fixes_header(names))
        });
        let time = self.read(time_field, body, None);
        let [mode, account] = marks.map(|pointer| body.word(pointer?));
        let prefix = definition.object_prefixes.iter().find(|prefix| {
            event_type.as_ref().is_some_and(|event_type| event_type.starts_with(*prefix))
        });
        Ok(Event {
            id,
            former_id,
            object_id: self
                .read(object_field, body, event_type.as_deref())
                .map(|id| prefix.map_or_else(String::new, String::clone) + &id)
                .filter(|id| id.len() <= MAX_ID_BYTES),
            occurred_at_unix_micros: time
                .and_then(|time| time::unix_micros(&time, definition.time_is_utc)),
            // A bare body's type is part of its id, and must not make a replay of it look new.
            replay_digest: (unsigned || is_bare)
                .then(|| replay_digest(event_type.as_deref().filter(|_| unsigned), raw)),
            event_type,
            mode,
            account,
            raw,
            signed_by,
        })
    }

    /// Whether one end of a signed body could have been moved into a header, or the other way. What
    /// is left of a JSON body is then no longer JSON. With "id.time.body" it takes a dot in the id.
    fn body_is_blurred(&self) -> bool {
        let signs = &self.definition.signing.signs;
        match &signs.0[..] {
            [Part::Header(names), Part::Text(after), Part::Timestamp, ..]
                if signs.fixes_header(names) =>
            {
                let separator = after.chars().next().unwrap_or_default();
                self.headers.get(names).is_some_and(|id| id.contains(separator))
            }
            _ => signs.has(&Part::Body) && signs.headers().next().is_some(),
        }
    }

    fn id(&self, field: &[Choice], body: &Reading) -> Result<String, Rejection> {
        if let Some(id) = self.given_id {
            return Ok(id.to_owned());
        }
        let mut lacking = Vec::new();
        'choices: for choice in field {
            let mut parts = Vec::new();
            for place in choice.places() {
                let Some(part) = self.id_part(place, body)? else {
                    lacking.push(place);
                    continue 'choices;
                };
                parts.push(if choice.places().len() > 1 { escape(&part) } else { part });
            }
            return Ok(parts.join(":"));
        }
        let pointers = lacking.iter().filter_map(|place| match place {
            Place::Pointer(pointer) => Some(pointer.as_str()),
            _ => None,
        });
        Err(match lacking.first() {
            None => Cause::IdNotChosen.into(),
            Some(Place::Header(names)) => Cause::NoIdHeader.with(&names[0]),
            Some(_) => Cause::NoId.with(Vec::from_iter(pointers).join(" or ")),
        })
    }

    fn scope_part(&self, part: &IdPart, body: &Reading, kind: Option<&str>) -> Option<String> {
        match part {
            IdPart::Text(text) if text == "type" => kind.map(str::to_owned),
            IdPart::Text(pointer) => self.id_part(&Place::Pointer(pointer.clone()), body).ok()?,
            IdPart::Digest { fields, except } => body.digest(fields, except),
        }
    }

    /// The text in one place, exactly. An id is never repaired: two ids could become one.
    fn id_part(&self, place: &Place, body: &Reading) -> Result<Option<String>, Rejection> {
        let pointer = match place {
            Place::Pointer(pointer) => pointer,
            Place::BodySha256 => {
                return Ok(Some(format!("sha256:{}", hex::encode(Sha256::digest(body.raw)))));
            }
            Place::Header(names) => {
                return match self.headers.get(names) {
                    Some(id) if id.contains(", ") || id.contains('\u{FFFD}') => {
                        Err(Cause::BadIdHeader.with(&names[0]))
                    }
                    id => Ok(id),
                };
            }
        };
        let found = body.at(pointer).ok_or(Cause::NotJson)?;
        let bytes = match found.value {
            _ if found.repeated => return Err(Cause::IdTwice.with(pointer)),
            None | Some(Value(b"null")) => return Ok(None),
            // Adyen signs true and "true" alike.
            Some(Value(word @ (b"true" | b"false"))) if self.definition.scheme == Scheme::Adyen => {
                word.into()
            }
            Some(value) => value.scalar().ok_or_else(|| Cause::IdNotScalar.with(pointer))?,
        };
        match String::from_utf8(bytes.into_owned()) {
            Ok(text) if text.is_empty() => Err(Cause::IdEmpty.with(pointer)),
            Ok(text) if !text.contains('\0') => Ok(Some(text)),
            _ => Err(Cause::IdNotText.with(pointer)),
        }
    }

    fn read(&self, field: &[Choice], body: &Reading, event_type: Option<&str>) -> Option<String> {
        let text = |place: &Place| match place {
            Place::Pointer(pointer) => match pointer.split(['{', '}']).collect::<Vec<_>>()[..] {
                [before, blank, after] => {
                    body.text(&format!("{before}{}{after}", fill(blank, body, event_type)?))
                }
                _ => body.text(pointer),
            },
            Place::Header(names) => self.headers.get(names),
            Place::BodySha256 => None,
        };
        let joined = |choice: &Choice| {
            Some(choice.places().iter().map(text).collect::<Option<Vec<_>>>()?.join("."))
        };
        field.iter().find_map(joined)
    }
}

fn places(field: &[Choice]) -> impl Iterator<Item = &Place> {
    field.iter().flat_map(Choice::places)
}

/// The key that stands for a blank in a pointer.
fn fill(blank: &str, body: &Reading, event_type: Option<&str>) -> Option<String> {
    let word = || event_type?.split('.').next();
    let key = match blank {
        "type_word" => word()?.to_owned(),
        "type_word_singular" => word()?.strip_suffix('s').or(word())?.to_owned(),
        pointer => body.text(pointer)?,
    };
    Some(key.replace('~', "~0").replace('/', "~1"))
}

fn escape(part: &str) -> String {
    part.replace('\\', r"\\").replace(':', r"\:")
}

/// Stored in the ledger, so frozen. A type holds no zero byte, which makes the join unambiguous.
fn replay_digest(event_type: Option<&str>, raw: &[u8]) -> [u8; 32] {
    let hasher = Sha256::new_with_prefix(event_type.unwrap_or_default());
    hasher.chain_update([0]).chain_update(raw).finalize().into()
}
