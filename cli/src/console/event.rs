//! A source's events, and one event with its bodies and jobs.

use anyhow::{Context, Result};
use axum::extract::{Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::page::Params;
use super::{Console, Shared};
use crate::database::rows;
use crate::jobs::STATUS;
use crate::story::{self, Story};

const MAX_SHOWN_BYTES: i32 = 128 * 1024;

pub async fn list(State(console): Shared, Query(params): Query<Params>) -> Response {
    let query = "SELECT source, event_id, event_type, object_id, received_at FROM webhook.events
                 WHERE source = $1 AND raw IS NOT NULL ORDER BY received_at DESC";
    let content = async {
        Ok(json!({"events": console.page_of(&params, query, &[params.source.as_deref()]).await?}))
    };
    console.show("events", &params, content).await
}

pub async fn page(State(console): Shared, Query(params): Query<Params>) -> Response {
    console.show("event", &params, content(&console, &params)).await
}

async fn content(console: &Console, params: &Params) -> Result<Value> {
    let key @ [source, id] = [params.source.as_deref(), params.id.as_deref()];
    let query = "SELECT source, event_id, event_type, object_id, occurred_at, received_at, origin,
                        webhook.event_headers(source, event_id) AS headers
                 FROM webhook.events WHERE source = $1 AND event_id = $2";
    let event: Value =
        rows(&console.db, query, &key).await?.pop().context("there is no such event")?;
    let query = format!(
        "SELECT *, {STATUS} AS status FROM webhook.jobs WHERE source = $1 AND event_id = $2 ORDER BY consumer"
    );
    let jobs = console.page_of(params, &query, &key).await?;

    let query = "SELECT substring(raw FOR $3), length(raw), to_json(received_at) FROM (
                     SELECT raw, received_at, -1 AS variant FROM webhook.events WHERE source = $1 AND event_id = $2
                     UNION ALL
                     SELECT raw, received_at, variant FROM webhook.variants WHERE source = $1 AND event_id = $2
                 ) b WHERE raw IS NOT NULL ORDER BY variant";
    let bodies: Vec<(Vec<u8>, i32, Value)> = sqlx::query_as(query)
        .bind(source)
        .bind(id)
        .bind(MAX_SHOWN_BYTES)
        .fetch_all(&console.db)
        .await?;
    let bodies = bodies.into_iter().map(|(start, bytes, at)| {
        json!({"text": formatted(&start), "bytes": bytes, "is_cut": bytes > MAX_SHOWN_BYTES, "at": at})
    });

    // An event's id can also be an object's, or a key.
    let mut steps = story::tell(&console.db, id.unwrap_or_default(), source, None).await?.steps;
    steps.retain(|step| step.event_id.as_deref() == id);
    let story = Story::of(steps, None, false);
    Ok(json!({"event": event, "jobs": jobs, "bodies": Vec::from_iter(bodies), "story": story}))
}

/// Only white space changes, so every digit and the order of keys stay as they came. Indenting
/// grows with the square of the depth, which the parser's own limit bounds.
pub fn formatted(raw: &[u8]) -> String {
    let text = String::from_utf8_lossy(raw);
    let pretty =
        serde_json::from_str::<Value>(&text).ok().and_then(|_| jsonxf::pretty_print(&text).ok());
    pretty.filter(|pretty| pretty.len() <= 8 * MAX_SHOWN_BYTES as usize).unwrap_or(text.into())
}

pub async fn download(State(console): Shared, Query(params): Query<Params>) -> Response {
    let query =
        "SELECT raw FROM webhook.events WHERE source = $1 AND event_id = $2 AND raw IS NOT NULL";
    let found = sqlx::query_scalar::<_, Vec<u8>>(query).bind(params.source).bind(params.id);
    let found = found.fetch_optional(&console.db).await.map_err(Into::into);
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_DISPOSITION, "attachment; filename=event.json"),
    ];
    match found.and_then(|raw| raw.context("there is no such body")) {
        Ok(raw) => (headers, raw).into_response(),
        Err(error) => console.trouble(&error).await,
    }
}
