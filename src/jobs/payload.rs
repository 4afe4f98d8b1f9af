//! A job's payload and its weight, as `_job_payload` in `sql/ledger/payload.sql` has them.

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::prelude::*;
use webhook_ledger_core::{form_json, jsonb_text, weight};

use crate::{convert, jsonb};

const MAX_DEPTH: u32 = 500;
const MAX_WEIGHT: u64 = 250_000;

pub fn payload(raw: Option<&[u8]>) -> (DatumWithOid<'static>, i64) {
    let (datum, weight) = raw.map_or((None, 0), |raw| {
        let form = form_json(raw);
        let json = form.as_deref().unwrap_or(raw);
        match weight(json, MAX_DEPTH) {
            Some(weight @ ..=MAX_WEIGHT) => {
                (jsonb::of_plain(json).or_else(|| repaired(json)), weight as i64)
            }
            _ => (None, raw.len() as i64 / 256),
        }
    });
    // SAFETY: it is a `jsonb`.
    (unsafe { DatumWithOid::new(datum, pg_sys::JSONBOID) }, weight)
}

/// `jsonb_in` holds nothing but memory, so its refusal needs no subtransaction.
fn repaired(json: &[u8]) -> Option<pg_sys::Datum> {
    let text = jsonb_text(json)?;
    PgTryBuilder::new(|| Some(convert::jsonb(text)))
        .catch_others(|error| match &error {
            CaughtError::PostgresError(report) if is_refusal(report.sql_error_code()) => None,
            _ => error.rethrow(),
        })
        .execute()
}

fn is_refusal(code: PgSqlErrorCode) -> bool {
    use PgSqlErrorCode::{ERRCODE_DATA_EXCEPTION, ERRCODE_PROGRAM_LIMIT_EXCEEDED};
    // The class is the first two characters, of six bits each.
    let class = code as i32 & 0xFFF;
    class == ERRCODE_DATA_EXCEPTION as i32 || class == ERRCODE_PROGRAM_LIMIT_EXCEEDED as i32
}
