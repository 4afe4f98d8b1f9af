//! Every consumer, then one consumer's errors, then the jobs with one error.

use anyhow::Result;
use axum::extract::{Query, State};
use axum::response::Response;
use serde_json::{Value, json};

use super::page::Params;
use super::{Console, Shared};
use crate::database::rows;
use crate::jobs::STATUS;

/// The worst first. `$1` is a consumer, or NULL for all.
pub const CONSUMERS: &str = "
    SELECT consumer, subscriptions, paused, coalesce(waiting, 0) AS waiting, coalesce(failing, 0) AS failing,
           coalesce(postponed, 0) AS postponed, coalesce(dead, 0) AS dead,
           greatest(extract(epoch FROM now() - due_at), 0)::bigint AS lag
    FROM (SELECT consumer, count(*) AS subscriptions, count(*) FILTER (WHERE paused) AS paused
          FROM webhook.subscriptions WHERE $1 IS NULL OR consumer = $1 GROUP BY consumer) s
    LEFT JOIN (
        SELECT consumer, count(*) FILTER (WHERE state = 'running' OR state = 'pending' AND attempts = 0 AND NOT postponed) AS waiting,
               count(*) FILTER (WHERE state = 'pending' AND attempts > 0 AND NOT postponed) AS failing,
               count(*) FILTER (WHERE postponed) AS postponed, count(*) FILTER (WHERE state = 'dead') AS dead,
               min(next_attempt_at) AS due_at
        FROM webhook.unfinished_jobs WHERE $1 IS NULL OR consumer = $1 GROUP BY consumer) j USING (consumer)
    ORDER BY dead DESC, failing DESC, paused DESC, lag DESC, postponed DESC, consumer";

/// Errors that differ only in their numbers and ids are one.
const KIND: &str = r"regexp_replace(coalesce(left(last_error, 160), ''), '\w*\d\w*', '#', 'g')";

pub async fn page(State(console): Shared, Query(params): Query<Params>) -> Response {
    console.show("jobs", &params, content(&console, &params)).await
}

async fn content(console: &Console, params: &Params) -> Result<Value> {
    let consumer = params.consumer.as_deref();
    let unfinished = format!(
        "(SELECT *, {STATUS} AS status FROM webhook.unfinished_jobs WHERE $1 IS NULL OR consumer = $1) j"
    );
    if let Some(status) = params.status.as_deref() {
        let query = format!(
            "SELECT * FROM (SELECT * FROM {unfinished} WHERE status = $2 OR $2 = 'waiting' AND status IN ('pending', 'running')
                            ORDER BY created_at DESC, event_id OFFSET 0) j
             WHERE $3 IS NULL OR {KIND} = $3"
        );
        return Ok(
            json!({"jobs": console.page_of(params, &query, &[consumer, Some(status), params.error.as_deref()]).await?}),
        );
    }
    let query = format!(
        "SELECT consumer, status, {KIND} AS kind, sum(count)::bigint AS count, min(last_error) AS example, min(since) AS since
         FROM (SELECT consumer, status, left(last_error, 300) AS last_error, count(*), min(created_at) AS since FROM {unfinished}
               WHERE status IN ('dead', 'failing', 'postponed') GROUP BY 1, 2, 3) e
         GROUP BY 1, 2, 3 ORDER BY status, count DESC, consumer, kind"
    );
    let subscriptions = "SELECT * FROM webhook.subscriptions WHERE consumer = $1 ORDER BY paused DESC, source NULLS FIRST";
    let only = [consumer];
    let consumers = async {
        match consumer {
            Some(_) => rows(&console.db, CONSUMERS, &only).await,
            None => console.page_of(params, CONSUMERS, &only).await,
        }
    };
    let (consumers, errors, subscriptions) = tokio::try_join!(
        consumers,
        console.page_of(params, &query, &only),
        console.page_of(params, subscriptions, &only)
    )?;
    Ok(json!({"consumers": consumers, "errors": errors, "subscriptions": subscriptions}))
}
