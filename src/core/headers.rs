//! The `sig` argument: one header's value, or all of a request's headers as JSON.

use std::borrow::Cow;

use crate::json::{self, Child, Value};
use crate::verdict::{Cause, Rejection};

const MAX_SIG_BYTES: usize = 64 * 1024;
const MAX_HEADERS: usize = 1000;

/// No `Debug`: headers may hold credentials.
pub enum Headers<'a> {
    /// Only the signature header's value.
    Signature(&'a str),
    All(Vec<Child<'a>>),
}

impl<'a> Headers<'a> {
    pub fn parse(sig: Option<&'a str>) -> Result<Self, Rejection> {
        let sig = sig.unwrap_or_default();
        if sig.len() > MAX_SIG_BYTES {
            return Err(Cause::SigTooLong.into());
        }
        let sig = sig.trim_start_matches('\u{FEFF}').trim();
        let is_list = sig.starts_with('[');
        if !is_list && !sig.starts_with('{') {
            return Ok(Self::Signature(sig));
        }
        let unreadable = if is_list { Cause::SigNotPairs } else { Cause::SigNotJson };
        if json::is_deep(sig.as_bytes()) {
            return Err(unreadable.into());
        }
        let mut headers = json::children(sig.as_bytes(), MAX_HEADERS)
            .map_err(|_| unreadable)?
            .ok_or(Cause::SigTooMany)?;
        if headers.is_empty() {
            return Err(if is_list { Cause::SigNotPairs } else { Cause::SigEmptyObject }.into());
        }
        for header in &mut headers {
            if is_list {
                *header = pair(header.value).ok_or(Cause::SigNotPairs)?;
            }
            if let Some(cgi) = header.name.strip_prefix(b"HTTP_") {
                header.name =
                    cgi.iter().map(|byte| if *byte == b'_' { b'-' } else { *byte }).collect();
            }
        }
        Ok(Self::All(headers))
    }

    /// The signature header's value. Repeats are joined by ", ", as an HTTP server would.
    pub fn signature(&self, names: &[String]) -> Result<Cow<'a, str>, Cause> {
        match self {
            Self::Signature("") => Err(Cause::SigEmpty),
            Self::Signature(value) => Ok(Cow::Borrowed(value)),
            Self::All(_) => self.joined(names).map(Cow::Owned).ok_or(Cause::NoSignatureHeader),
        }
    }

    /// The value of a header that holds one thing. Copies of that one thing count once.
    pub fn get(&self, names: &[impl AsRef<str>]) -> Option<String> {
        let joined = self.joined(names)?;
        match joined.split_once(", ") {
            Some((first, rest)) if rest.split(", ").all(|copy| copy == first) => {
                Some(first.to_owned())
            }
            _ => Some(joined),
        }
    }

    fn joined(&self, names: &[impl AsRef<str>]) -> Option<String> {
        let Self::All(headers) = self else { return None };
        names.iter().find_map(|name| {
            let values: Vec<String> = headers
                .iter()
                .filter(|header| header.name.eq_ignore_ascii_case(name.as_ref().as_bytes()))
                .flat_map(|header| values(header.value))
                .collect();
            (!values.is_empty()).then(|| values.join(", "))
        })
    }
}

/// From `[name, value]` or `{"name": name, "value": value}`.
fn pair(item: Value<'_>) -> Option<Child<'_>> {
    let pointers = if item.is_array() { ["/0", "/1", "/2"] } else { ["/name", "/value", "/2"] };
    let [name, value, third] = json::select(item.0, &pointers).ok()?.try_into().ok()?;
    third.value.is_none().then_some(Child { name: name.value?.scalar()?, value: value.value? })
}

fn values(header: Value<'_>) -> impl Iterator<Item = String> {
    let list = header.is_array().then(|| json::children(header.0, MAX_HEADERS).ok().flatten());
    let elements = list.flatten().unwrap_or_default().into_iter().map(|child| child.value);
    std::iter::once(header)
        .chain(elements)
        .filter_map(Value::lossy_text)
        .map(|value| value.trim_ascii().to_owned())
        .filter(|value| !value.is_empty())
}
