use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::Response;
use serde_json::json;

use super::Shared;
use super::page::{PAGE_SIZE, Params};
use crate::story::{self, Scan};

pub async fn page(State(console): Shared, Query(params): Query<Params>) -> Response {
    let content = async {
        let Some(id) = params.q.as_deref().map(str::trim).filter(|id| !id.is_empty()) else {
            return Ok(json!({}));
        };
        // The first answer comes at once. Whoever asks to search on is willing to wait.
        let time_limit = Duration::from_millis(if params.until.is_some() { 10_000 } else { 100 });
        let until = params.until.as_deref().filter(|until| *until != "now");
        let mut story =
            story::tell(&console.db, id, None, Some(Scan { until, time_limit })).await?;
        story.steps = params.slice(story.steps, 2 * PAGE_SIZE);
        Ok(json!({"id": id, "story": story}))
    };
    console.show("search", &params, content).await
}
