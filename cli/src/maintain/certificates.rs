//! Adding the certificates that rejected deliveries wait for.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use sqlx::PgConnection;
use ureq::http::Request;
use x509_cert::{Certificate, der::DecodePem};

use crate::database::value;
use crate::web;

const MAX_BYTES: u64 = 64 * 1024;
const PEM_END: &str = "-----END CERTIFICATE-----";

/// The ledger shows an address only if it is on the sender's own host, but a stranger chose its path.
/// The order is random, so that made-up addresses cannot keep the real one waiting for good.
const WAITING: &str = "
    SELECT source, unnest((array_agg(certificate_url ORDER BY random()))[:20])
    FROM (SELECT DISTINCT source, certificate_url FROM webhook.rejected_deliveries
          WHERE certificate_url IS NOT NULL AND reason IN ('bad_signature', 'no_active_secret')) r
    GROUP BY source";

pub async fn waiting(db: &mut PgConnection) -> Result<Vec<(String, String)>> {
    Ok(sqlx::query_as(WAITING).fetch_all(db).await?)
}

/// Adding a certificate that the source already has changes nothing.
pub async fn add(db: &mut PgConnection, source: &str, url: &str, limit: Duration) -> Result<()> {
    ensure!(url.starts_with("https://"), "it is not HTTPS");
    let answer = web::fetch(Request::get(url).body(Vec::new())?, MAX_BYTES, limit).await?;
    ensure!(answer.status() == 200, "the answer was {}", answer.status().as_u16());
    // The ledger knows a retired secret by its exact text, so this is the file as it came.
    let pem = String::from_utf8(answer.into_body()).context("it is not a certificate")?;
    let first =
        pem.split_inclusive(PEM_END).next().and_then(|first| Certificate::from_pem(first).ok());
    let first = first.context("it is not a certificate")?;
    // An old one may still be on the host, and its key may have leaked.
    let validity = first.tbs_certificate().validity();
    let (start, end) = (validity.not_before, validity.not_after);
    let is_current = (start.to_system_time()..=end.to_system_time()).contains(&SystemTime::now());
    ensure!(is_current, "it is valid only from {start} to {end}");
    value::<i64>(db, "SELECT webhook.add_secret($1, $2)", &[Some(source), Some(&pem)])
        .await
        .map(drop)
}
