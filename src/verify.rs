//! The functions that touch no table. They are declared in `sql/native/verify.sql`.

use pgrx::prelude::*;
use serde_json::Value;
use webhook_ledger_core::{self as ledger_core, Headers, Key};

use crate::convert::{self, JsonbText};
use crate::log;

#[pg_extern(sql = false)]
fn verify_webhook(raw: Option<&[u8]>, sig: Option<&str>, secret: Option<&str>) -> bool {
    log::hide_statement();
    let secret = required("secret", secret);
    if secret.len() > Key::MAX_SECRET_BYTES || ledger_core::is_placeholder(secret.trim()) {
        convert::raise(
            PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
            "secret is a placeholder, or is over 64 KiB".into(),
            "Pass the real signing secret, and check that the variable that holds it is set.",
        );
    }
    raw.zip(sig).is_some_and(|(raw, sig)| {
        ledger_core::verify_by_shape(raw, sig, secret, convert::unix_seconds(convert::now()))
    })
}

#[pg_extern(sql = false)]
fn idempotency_key(action: Option<&str>, key: Option<&str>) -> pgrx::Uuid {
    pgrx::Uuid::from_bytes(ledger_core::idempotency_key(
        required("action", action),
        required("key", key),
    ))
}

#[pg_extern(sql = false)]
fn sign(
    settings: JsonbText,
    secret: &str,
    raw: &[u8],
    headers: &str,
    at: TimestampWithTimeZone,
) -> Option<JsonbText> {
    let endpoint = convert::endpoint(&settings.0);
    let signed =
        endpoint.sign(raw, headers, &endpoint.key(secret).ok()?, convert::unix_seconds(at))?;
    Some(JsonbText(Value::from_iter(signed).to_string()))
}

#[pg_extern(sql = false)]
fn headers(sig: &str, names: Vec<Option<String>>) -> JsonbText {
    let headers = Headers::parse(Some(sig)).ok();
    let pick = |name: &String| Some((name.to_ascii_lowercase(), headers.as_ref()?.get(&[name])?));
    JsonbText(Value::from_iter(names.iter().flatten().filter_map(pick)).to_string())
}

#[pg_extern(sql = false)]
fn jsonb_text(raw: &[u8]) -> Option<String> {
    ledger_core::jsonb_text(raw)
}

#[pg_extern(sql = false)]
fn form_json(raw: &[u8]) -> Option<Vec<u8>> {
    ledger_core::form_json(raw)
}

#[pg_extern(sql = false)]
fn weight(raw: &[u8], depth: i32) -> Option<i64> {
    ledger_core::weight(raw, depth.unsigned_abs())?.try_into().ok()
}

fn required<'a>(name: &str, text: Option<&'a str>) -> &'a str {
    text.filter(|text| !text.is_empty()).unwrap_or_else(|| {
        convert::raise(
            PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
            format!("{name} is NULL or empty"),
            "Check where its value comes from.",
        )
    })
}
