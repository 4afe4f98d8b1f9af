//! Picks values out of a JSON text without building a tree or judging the rest.
//!
//! serde_json does all the parsing. Values that nobody asked for are only skipped, so a huge
//! number, a lone surrogate or deep nesting in them costs nothing and fails nothing.

use std::borrow::Cow;
use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer as _, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Error};

/// The exact bytes of one JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    pub fn is_null(self) -> bool {
        self.0 == b"null"
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    /// A string's content, or a number as it was written. Lone surrogates come out as bytes that
    /// are not UTF-8.
    pub fn scalar(self) -> Option<Cow<'a, [u8]>> {
        match self.0 {
            [b'"', content @ .., b'"'] if !content.contains(&b'\\') => Some(Cow::Borrowed(content)),
            [b'"', ..] => {
                Deserializer::from_slice(self.0).deserialize_bytes(Bytes).ok().map(Cow::Owned)
            }
            [b'-' | b'0'..=b'9', ..] => Some(Cow::Borrowed(self.0)),
            _ => None,
        }
    }

    /// [`Self::scalar`] as text that PostgreSQL can hold, with U+FFFD for what it cannot.
    pub fn lossy_text(self) -> Option<String> {
        Some(String::from_utf8_lossy(&self.scalar()?).replace('\0', "\u{FFFD}"))
    }
}

/// What a pointer led to. Of a repeated key the last value counts, as in `jsonb`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Found<'a> {
    pub value: Option<Value<'a>>,
    /// Some key on the pointer's path occurs twice in its object.
    pub repeated: bool,
}

pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes)
}

/// Whether a JSON text has more than 32 levels. No such text is read before its signature is
/// checked: the SQL edition would take too long over it, and the editions must agree.
pub fn is_deep(json: &[u8]) -> bool {
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, json.iter());
    while depth <= 32
        && let Some(byte) = bytes.next()
    {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > 32
}

/// Follows RFC 6901 pointers through `json`, all in one pass. The answers keep their order.
pub fn select<'a>(json: &'a [u8], pointers: &[&str]) -> Result<Vec<Found<'a>>, Error> {
    let view = View::new(json);
    let mut found = vec![Found::default(); pointers.len()];
    let wanted = pointers.iter().enumerate().map(|(slot, rest)| Want { slot, rest }).collect();
    Walk { view: &view, wanted, found: &mut found }.run(&view.text)?;
    Ok(found)
}

/// One member of an object, or one element of an array (with an empty name).
pub struct Child<'a> {
    pub name: Cow<'a, [u8]>,
    pub value: Value<'a>,
}

/// The children of an object or array, or `None` if there are more than `limit`.
pub fn children(json: &[u8], limit: usize) -> Result<Option<Vec<Child<'_>>>, Error> {
    let view = View::new(json);
    let mut children = Vec::new();
    let mut parser = Deserializer::from_str(&view.text);
    let parsed = parser.deserialize_any(Children { view: &view, limit, children: &mut children });
    if children.len() > limit {
        return Ok(None);
    }
    parsed.and_then(|()| parser.end()).map(|()| Some(children))
}

/// The input as serde_json needs it, in UTF-8. Each bad byte is masked by one good byte, so a
/// position in the text is the same position in the original.
struct View<'a> {
    original: &'a [u8],
    text: Cow<'a, str>,
}

impl<'a> View<'a> {
    fn new(json: &'a [u8]) -> Self {
        let original = strip_bom(json);
        let text = str::from_utf8(original).map(Cow::Borrowed).unwrap_or_else(|_| {
            let mut masked = String::with_capacity(original.len());
            for chunk in original.utf8_chunks() {
                masked.push_str(chunk.valid());
                masked.extend(chunk.invalid().iter().map(|_| '?'));
            }
            Cow::Owned(masked)
        });
        Self { original, text }
    }

    fn span(&self, raw: &RawValue) -> std::ops::Range<usize> {
        let start = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + raw.get().len()
    }

    fn value(&self, raw: &RawValue) -> Value<'a> {
        Value(&self.original[self.span(raw)])
    }

    fn name(&self, key: &RawValue) -> Cow<'a, [u8]> {
        self.value(key).scalar().unwrap_or_default()
    }

    fn object_follows(&self, key: &RawValue) -> bool {
        let after_key = self.original[self.span(key).end..].trim_ascii_start();
        after_key.strip_prefix(b":").is_some_and(|rest| Value(rest.trim_ascii_start()).is_object())
    }
}

/// The part of a pointer that is still to be followed, and where its answer goes.
#[derive(Clone, Copy)]
struct Want<'p> {
    slot: usize,
    rest: &'p str,
}

impl Want<'_> {
    fn step(self, name: &[u8]) -> Option<Self> {
        let path = self.rest.strip_prefix('/')?;
        let (token, rest) =
            path.split_at(path.bytes().position(|b| b == b'/').unwrap_or(path.len()));
        let matches = if token.as_bytes().contains(&b'~') {
            token.replace("~1", "/").replace("~0", "~").as_bytes() == name
        } else {
            token.as_bytes() == name
        };
        matches.then_some(Self { slot: self.slot, rest })
    }
}

struct Walk<'w, 'a> {
    view: &'w View<'a>,
    wanted: Vec<Want<'w>>,
    found: &'w mut [Found<'a>],
}

impl<'w, 'a> Walk<'w, 'a> {
    fn run(self, text: &str) -> Result<(), Error> {
        let mut parser = Deserializer::from_str(text);
        if text.trim_ascii_start().starts_with(['{', '[']) {
            parser.deserialize_any(self)?;
        } else {
            parser.deserialize_ignored_any(IgnoredAny)?;
        }
        parser.end()
    }

    fn step(&self, name: &[u8]) -> Vec<Want<'w>> {
        self.wanted.iter().filter_map(|want| want.step(name)).collect()
    }

    fn below(&mut self, wanted: Vec<Want<'w>>) -> Walk<'_, 'a> {
        Walk { view: self.view, wanted, found: self.found }
    }

    /// Answers the pointers that end at `raw`, and follows the others into it.
    fn capture(&mut self, raw: &RawValue, mut wanted: Vec<Want<'w>>) -> Result<(), Error> {
        for want in wanted.extract_if(.., |want| want.rest.is_empty()) {
            self.found[want.slot].value = Some(self.view.value(raw));
        }
        if wanted.is_empty() { Ok(()) } else { self.below(wanted).run(raw.get()) }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let mut seen = vec![false; self.found.len()];
        while let Some(key) = map.next_key::<&RawValue>()? {
            let wanted = self.step(&self.view.name(key));
            for want in &wanted {
                if std::mem::replace(&mut seen[want.slot], true) {
                    self.found[want.slot] = Found { value: None, repeated: true };
                }
            }
            if wanted.is_empty() {
                map.next_value::<IgnoredAny>()?;
            } else if wanted.iter().all(|want| !want.rest.is_empty())
                && self.view.object_follows(key)
            {
                // Stepping straight in saves reading the object twice.
                map.next_value_seed(self.below(wanted))?;
            } else {
                self.capture(map.next_value()?, wanted).map_err(A::Error::custom)?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<(), A::Error> {
        let mut index = 0_usize;
        while let Some(element) = seq.next_element()? {
            let wanted = self.step(index.to_string().as_bytes());
            self.capture(element, wanted).map_err(A::Error::custom)?;
            index += 1;
        }
        Ok(())
    }
}

struct Children<'w, 'a> {
    view: &'w View<'a>,
    limit: usize,
    children: &'w mut Vec<Child<'a>>,
}

impl<'de> Visitor<'de> for Children<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while self.children.len() <= self.limit
            && let Some((key, value)) = map.next_entry()?
        {
            self.children.push(Child { name: self.view.name(key), value: self.view.value(value) });
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        while self.children.len() <= self.limit
            && let Some(value) = seq.next_element()?
        {
            self.children.push(Child { name: Cow::default(), value: self.view.value(value) });
        }
        Ok(())
    }
}

struct Bytes;

impl Visitor<'_> for Bytes {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick<'a>(json: &'a [u8], pointer: &str) -> Found<'a> {
        select(json, &[pointer]).unwrap()[0]
    }

    #[test]
    fn odd_neighbours_do_not_hide_a_value() {
        let json = b"\xEF\xBB\xBF{\"\\ud800\": 1e200000, \"a\": \"\xFF\", \"id\": \"x\xFE\"}";
        assert_eq!(pick(json, "/id").value, Some(Value(b"\"x\xFE\"")));
    }

    #[test]
    fn a_scalar_on_the_path_is_no_error() {
        for json in [&br#"{"a": 1e200000}"#[..], br#"{"a": "\ud800"}"#, b"1e200000"] {
            assert_eq!(pick(json, "/a/b"), Found::default());
        }
    }

    #[test]
    fn a_key_is_repeated_however_it_is_spelled_or_nested() {
        assert!(pick(br#"{"id": 1, "\u0069d": 1}"#, "/id").repeated);
        assert_eq!(
            pick(br#"{"a": {"id": 1}, "a": {}}"#, "/a/id"),
            Found { value: None, repeated: true }
        );
        assert!(!pick(br#"{"id": 1, "a": {"id": 1}, "a": 2}"#, "/id").repeated);
    }

    #[test]
    fn pointers_take_escapes_indexes_and_shared_prefixes() {
        let found =
            select(br#"{"a/b": [0, {"~": 7}]}"#, &["/a~1b/1/~0", "/a~1b/0", "/a~1b"]).unwrap();
        let values: Vec<_> = found.iter().map(|found| found.value.unwrap().0).collect();
        assert_eq!(values, [&b"7"[..], b"0", br#"[0, {"~": 7}]"#]);
    }

    #[test]
    fn children_stop_at_the_limit() {
        assert_eq!(children(b"[1, 2]", 2).unwrap().unwrap().len(), 2);
        assert!(children(b"[1, 2, 3, 4]", 2).unwrap().is_none());
    }
}
