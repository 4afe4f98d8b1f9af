//! Carries errors, times and options between the core crate and PostgreSQL.

use std::ffi::{CStr, CString};

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::datum::DatumWithOid;
use pgrx::nullable::Nullable;
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::prelude::*;
use webhook_ledger_core::Endpoint;

const MICROS_PER_SECOND: i64 = 1_000_000;
/// PostgreSQL counts from the year 2000.
const EPOCH_UNIX_SECONDS: i64 = 946_684_800;

pub fn raise(code: PgSqlErrorCode, message: String, hint: impl Into<String>) -> ! {
    ErrorReport::new(code, message, "webhook_ledger").set_hint(hint).report(PgLogLevel::ERROR);
    unreachable!("reporting an ERROR does not return")
}

/// SQL has judged the settings, so only a table that was edited by hand gives this error.
pub fn endpoint(settings: &str) -> Endpoint {
    Endpoint::new(settings).unwrap_or_else(|error| {
        raise(
            PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
            format!("cannot read the provider's definition or options: {error}"),
            "Set them again with webhook.define_provider() and webhook.alter_source().",
        )
    })
}

pub fn unix_seconds(at: TimestampWithTimeZone) -> i64 {
    let micros = i64::from(at);
    micros.div_euclid(MICROS_PER_SECOND) + EPOCH_UNIX_SECONDS
}

pub fn timestamp(unix_micros: Option<i64>) -> Option<TimestampWithTimeZone> {
    unix_micros?.checked_sub(EPOCH_UNIX_SECONDS * MICROS_PER_SECOND)?.try_into().ok()
}

/// The clock, not the start of the transaction.
pub fn now() -> TimestampWithTimeZone {
    // SAFETY: this only reads the clock.
    let micros = unsafe { pg_sys::GetCurrentTimestamp() };
    micros.try_into().unwrap_or(TimestampWithTimeZone::positive_infinity())
}

/// The two arrays in which PostgreSQL takes values: the datums, and which of them are NULL.
pub fn datums<'a>(
    values: impl IntoIterator<Item = &'a DatumWithOid<'a>>,
) -> (Vec<pg_sys::Datum>, Vec<bool>) {
    let datums = values.into_iter().map(|value| value.datum().map(|it| it.sans_lifetime()));
    datums.map(|datum| (datum.unwrap_or(pg_sys::Datum::null()), datum.is_none())).unzip()
}

/// Raises PostgreSQL's own error for a text that is no JSON.
pub fn jsonb(text: String) -> pg_sys::Datum {
    let text = CString::new(text).unwrap_or_default();
    let args = [Some(text.as_ptr().into())];
    // SAFETY: `jsonb_in` reads a C string, and copies what it needs.
    unsafe { pgrx::direct_function_call_as_datum(pg_sys::jsonb_in, &args) }
        .unwrap_or(pg_sys::Datum::null())
}

/// A `jsonb` as text. pgrx's own `JsonB` panics on values that serde refuses.
pub struct JsonbText(pub String);

// SAFETY: the argument is declared as `jsonb`, which is what `jsonb_out` reads.
unsafe impl<'fcx> ArgAbi<'fcx> for JsonbText {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        // SAFETY: the caller has checked that the argument is not NULL.
        let text = unsafe {
            let datum = arg.unbox_arg_using_from_datum::<pg_sys::Datum>();
            pgrx::direct_function_call::<&CStr>(pg_sys::jsonb_out, &[datum])
        };
        Self(text.unwrap_or_default().to_string_lossy().into_owned())
    }

    unsafe fn unbox_nullable_arg(arg: Arg<'_, 'fcx>) -> Nullable<Self> {
        // SAFETY: the argument is not NULL.
        (!arg.is_null()).then(|| unsafe { Self::unbox_arg_unchecked(arg) }).into()
    }
}

// SAFETY: the result is declared as `jsonb`, which is what `jsonb_in` makes.
unsafe impl BoxRet for JsonbText {
    unsafe fn box_into<'fcx>(self, call: &mut FcInfo<'fcx>) -> pgrx::datum::Datum<'fcx> {
        // SAFETY: it is a `jsonb`.
        unsafe { call.return_raw_datum(jsonb(self.0)) }
    }
}

pgrx::impl_sql_translatable!(JsonbText, "jsonb");
