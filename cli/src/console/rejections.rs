//! Deliveries that were turned away: their counts by reason, and those that were kept.

use axum::extract::{Query, State};
use axum::response::Response;
use serde_json::{Value, json};

use super::Shared;
use super::event::formatted;
use super::page::{PAGE_SIZE, Params};
use crate::database::rows;

const MAX_SHOWN_BYTES: i32 = 8 * 1024;

pub async fn page(State(console): Shared, Query(params): Query<Params>) -> Response {
    let size = if params.reason.is_some() { PAGE_SIZE } else { 5 };
    let query = format!(
        "WITH counts AS MATERIALIZED (
             SELECT source, reason, greatest(sum(count), sum(kept))::bigint AS count, sum(kept) AS kept, max(last_at) AS last_at
             FROM (SELECT source, reason, count, 0 AS kept, last_at FROM webhook.rejections
                   UNION ALL SELECT source, reason, 0, 1, received_at FROM webhook.rejected_deliveries) r
             WHERE $1 IS NULL OR reason = $1 GROUP BY 1, 2)
         SELECT reason, sum(count)::bigint AS count, count(*) AS source_count, ARRAY(
             SELECT c FROM counts c WHERE c.reason = counts.reason ORDER BY c.count DESC, c.source {}) AS sources
         FROM counts GROUP BY reason ORDER BY 2 DESC",
        params.limit(size)
    );
    let content = async {
        let reasons: Vec<Value> = rows(&console.db, &query, &[params.reason.as_deref()]).await?;
        Ok(json!({"reasons": reasons, "size": size}))
    };
    console.show("rejections", &params, content).await
}

pub async fn kept(State(console): Shared, Query(params): Query<Params>) -> Response {
    let query = "SELECT json_build_object('at', received_at, 'reason', reason, 'hint', hint, 'bytes', length(raw),
                                          'is_cut', length(raw) > $3), substring(raw FOR $3)
                 FROM (SELECT * FROM webhook.rejected_deliveries WHERE source = $1 AND ($2 IS NULL OR reason = $2)
                       ORDER BY received_at DESC LIMIT $4 + 1 OFFSET $5) r";
    let content = async {
        let call =
            sqlx::query_as(query).bind(&params.source).bind(&params.reason).bind(MAX_SHOWN_BYTES);
        let call = call.bind(PAGE_SIZE as i64).bind(params.offset(PAGE_SIZE) as i64);
        let found: Vec<(Value, Vec<u8>)> = call.fetch_all(&console.db).await?;
        let kept = found.into_iter().map(|(mut delivery, start)| {
            delivery["text"] = formatted(&start).into();
            delivery
        });
        Ok(json!({"kept": Vec::from_iter(kept)}))
    };
    console.show("rejected", &params, content).await
}
