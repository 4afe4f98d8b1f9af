//! Makes the `jsonb` that `jsonb_in` would, of a body that serde_json reads without loss.
//!
//! PostgreSQL then only encodes it. Its own parser would be the largest single cost of a job.

use pgrx::pg_sys::jbvType::{jbvArray, jbvBool, jbvNull, jbvNumeric, jbvObject, jbvString};
use pgrx::pg_sys::{JsonbPair, JsonbValue};
use pgrx::prelude::*;
use serde_json_borrow::Value;

/// `None` for a body that needs repair, repeats a key, is nested deeper than serde_json goes, or has
/// a number that is no `bigint`: an `f64` would lose digits.
pub fn of_plain(json: &[u8]) -> Option<pg_sys::Datum> {
    let parsed = serde_json::from_str(str::from_utf8(json).ok()?).ok()?;
    let mut root = node(&parsed)?;
    // SAFETY: the nodes point only to `parsed` and to the current memory context, and it copies them.
    Some(unsafe { pg_sys::JsonbValueToJsonb(&mut root) }.into())
}

fn node(value: &Value) -> Option<JsonbValue> {
    let mut made = JsonbValue::default();
    match value {
        Value::Null => made.type_ = jbvNull,
        Value::Bool(truth) => (made.type_, made.val.boolean) = (jbvBool, *truth),
        Value::Str(text) => made = string(text)?,
        Value::Number(number) => {
            // SAFETY: it takes any value.
            let numeric = unsafe { pg_sys::int64_to_numeric(number.as_i64()?) };
            (made.type_, made.val.numeric) = (jbvNumeric, numeric);
        }
        Value::Array(items) => {
            made.type_ = jbvArray;
            (made.val.array.elems, made.val.array.nElems) = list(items, node)?;
        }
        Value::Object(object) => {
            // The order in which `jsonb` stores keys, and searches them.
            let mut members = Vec::from_iter(object.iter());
            members.sort_unstable_by_key(|(key, _)| (key.len(), *key));
            if members.array_windows().any(|[(key, _), (next, _)]| key == next) {
                return None;
            }
            made.type_ = jbvObject;
            (made.val.object.pairs, made.val.object.nPairs) = list(&members, |(key, value)| {
                Some(JsonbPair { key: string(key)?, value: node(value)?, order: 0 })
            })?;
        }
    }
    Some(made)
}

fn string(text: &str) -> Option<JsonbValue> {
    let mut made = JsonbValue { type_: jbvString, ..Default::default() };
    made.val.string.val = text.as_ptr().cast_mut().cast();
    made.val.string.len = text.len().try_into().ok()?;
    (!text.contains('\0')).then_some(made)
}

/// A C array in the current memory context, and its length.
fn list<T, U>(items: &[T], make: impl Fn(&T) -> Option<U>) -> Option<(*mut U, i32)> {
    // SAFETY: there is room for every item, and no node needs more alignment than `palloc` gives.
    unsafe {
        let first = pg_sys::palloc(items.len() * size_of::<U>()).cast::<U>();
        for (at, item) in items.iter().enumerate() {
            first.add(at).write(make(item)?);
        }
        Some((first, items.len().try_into().ok()?))
    }
}
