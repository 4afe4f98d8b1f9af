//! What needs attention, the day's traffic, and the ledger's own checks.

use anyhow::Result;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::page::{PAGE_SIZE, Params};
use super::{Console, Shared, jobs};
use crate::database::{rows, value};

const SOURCES_TO_A_PAGE: usize = 12;

pub const SOURCES: &str = "
    SELECT source, provider, options @> '{\"paused\": true}' AS paused, last_accepted_at, coalesce(hours, '[]') AS hours
    FROM webhook.sources JOIN webhook.health USING (source) LEFT JOIN (
        SELECT source, json_agg(ARRAY[floor(extract(epoch FROM now() - hour) / 3600)::bigint, accepted, duplicates, rejected]) AS hours
        FROM webhook.traffic GROUP BY source) t USING (source)
    ORDER BY rejected_24h > accepted_24h DESC, accepted_24h DESC, source";

const TYPES_WITH_NO_JOB: &str = "
    SELECT coalesce(event_type, '(no type)') AS event_type, count(*)
    FROM (SELECT event_id, event_type FROM webhook.events
          WHERE source = $1 AND raw IS NOT NULL AND received_at > now() - interval '1 day'
          ORDER BY received_at DESC LIMIT 200) e
    WHERE (SELECT true FROM webhook.jobs j WHERE j.source = $1 AND j.event_id = e.event_id LIMIT 1) IS NULL
    GROUP BY 1 ORDER BY 2 DESC, 1";

#[derive(Deserialize, Serialize)]
pub struct Source {
    source: String,
    provider: String,
    paused: bool,
    last_accepted_at: Option<String>,
    /// Hours ago, and that hour's events, duplicates and rejections.
    #[serde(skip_serializing)]
    hours: Vec<[i64; 4]>,
}

/// The sums of a day, and a stacked bar for each hour, with heights in percent of the highest.
fn chart<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Value {
    let (mut hours, mut sums) = ([[0; 3]; 24], [0; 3]);
    for [ago, counts @ ..] in sources.into_iter().flat_map(|source| &source.hours) {
        for (kind, count) in counts.iter().enumerate() {
            hours[(*ago).clamp(0, 23) as usize][kind] += count;
            sums[kind] += count;
        }
    }
    let peak = hours.iter().map(|counts| counts.iter().sum()).max().unwrap_or(0i64);
    // One rejection among thousands of events must still be seen.
    let height = |count: i64| if count > 0 { (count * 94 / peak).max(3) } else { 0 };
    let bars =
        hours.iter().enumerate().rev().map(
            |(ago, counts)| json!({"ago": ago, "counts": counts, "heights": counts.map(height)}),
        );
    json!({"sums": sums, "peak": peak, "bars": Vec::from_iter(bars)})
}

pub async fn page(State(console): Shared, Query(params): Query<Params>) -> Response {
    console.show("overview", &params, content(&console, &params)).await
}

async fn content(console: &Console, params: &Params) -> Result<Value> {
    let consumers = format!("{} LIMIT 9", jobs::CONSUMERS);
    let consumers = rows::<Value>(&console.db, &consumers, &[None]);
    let (sources, findings, consumers) =
        tokio::join!(console.sources.read(), console.findings.read(), consumers);
    let wanted = params.source.as_deref().unwrap_or_default().trim().to_lowercase();
    let matches = sources.rows.iter().filter(|one| one.source.to_lowercase().contains(&wanted));
    let mut cards = Vec::new();
    for source in params.slice(matches, SOURCES_TO_A_PAGE) {
        let no_job: Vec<Value> =
            rows(&console.db, TYPES_WITH_NO_JOB, &[Some(&source.source)]).await?;
        cards.push(json!({"about": source, "chart": chart([source]), "no_job": no_job}));
    }
    let has_sources = "SELECT EXISTS (SELECT FROM webhook.sources)";
    Ok(json!({
        "consumers": consumers?,
        "has_sources": value::<bool>(&console.db, has_sources, &[]).await?,
        "traffic": &*sources, "day": chart(&sources.rows), "source_count": sources.rows.len(),
        "cards": cards, "cards_to_a_page": SOURCES_TO_A_PAGE,
        "checks": &*findings, "finding_count": findings.rows.len(),
        "error_count": findings.rows.iter().filter(|finding| finding.severity == "error").count(),
    }))
}

pub async fn checks(State(console): Shared, Query(params): Query<Params>) -> Response {
    let checks = console.findings.read().await;
    let content = json!({"checks": &*checks, "findings": params.slice(&checks.rows, PAGE_SIZE)});
    console.show("checks", &params, async { Ok(content) }).await
}
