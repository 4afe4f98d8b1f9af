//! What every page shares: its parameters, its paging, and its templates, which escape every value.

use anyhow::{Error, Result};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::{AutoEscape, Environment, value::Serde};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Console, Shared};
use crate::database::rows;
use crate::terminal::{explain, is_unruly, tame};
use crate::words;

pub const PAGE_SIZE: usize = 25;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Params {
    pub q: Option<String>,
    pub source: Option<String>,
    pub id: Option<String>,
    pub consumer: Option<String>,
    pub status: Option<String>,
    pub error: Option<String>,
    pub reason: Option<String>,
    pub until: Option<String>,
    /// From 0. The lists of one page turn together.
    #[serde(skip_serializing)]
    pub page: u32,
}

impl Params {
    pub fn offset(&self, size: usize) -> usize {
        self.page as usize * size
    }

    /// It takes one row too many, which tells the template that another page follows.
    pub fn limit(&self, size: usize) -> String {
        format!("LIMIT {} OFFSET {}", size + 1, self.offset(size))
    }

    pub fn slice<T>(&self, all: impl IntoIterator<Item = T>, size: usize) -> Vec<T> {
        all.into_iter().skip(self.offset(size)).take(size + 1).collect()
    }
}

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../templates/", $name, ".html")))),*] };
}

pub fn templates() -> Result<Environment<'static>> {
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    for (name, text) in files![
        "base",
        "parts",
        "overview",
        "checks",
        "search",
        "events",
        "event",
        "jobs",
        "rejections",
        "rejected",
        "warning",
        "trouble"
    ] {
        templates.add_template(name, text)?;
    }
    templates.add_filter("number", words::number);
    templates.add_filter("counted", |n: i64, noun: &str| words::count(n, noun));
    templates.add_filter("lasting", words::length);
    templates.add_filter("clock", |time: &str| words::clock(time));
    templates.add_filter("ago", |time: &str| words::ago(time));
    templates.add_filter("meaning", |reason: &str| words::reason(reason)[0].to_owned());
    templates.add_filter("remedy", |reason: &str| words::reason(reason)[1].to_owned());
    Ok(templates)
}

impl Console {
    pub async fn page_of(
        &self,
        params: &Params,
        query: &str,
        values: &[Option<&str>],
    ) -> Result<Vec<Value>> {
        rows(&self.db, &format!("{query} {}", params.limit(PAGE_SIZE)), values).await
    }

    /// The page with what `content` gives, or one that says why there is none.
    pub async fn show(
        &self,
        name: &str,
        params: &Params,
        content: impl Future<Output = Result<Value>>,
    ) -> Response {
        match content.await {
            Ok(content) => self.render(StatusCode::OK, name, params, content).await,
            Err(error) => self.trouble(&error).await,
        }
    }

    pub async fn trouble(&self, error: &Error) -> Response {
        let is_refusal = |e: &sqlx::Error| {
            e.as_database_error().and_then(|e| e.code()).is_some_and(|code| !code.starts_with("57"))
        };
        let (status, title) = match error.downcast_ref() {
            None => (StatusCode::NOT_FOUND, "Not found"),
            Some(error) if is_refusal(error) => {
                (StatusCode::BAD_REQUEST, "The ledger refused that")
            }
            Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "The database does not answer"),
        };
        let (problem, hint) = explain(error);
        let content = json!({"title": title, "problem": problem, "hint": hint});
        self.render(status, "trouble", &Params::default(), content).await
    }

    pub async fn render(
        &self,
        status: StatusCode,
        name: &str,
        params: &Params,
        mut content: Value,
    ) -> Response {
        content["console"] = json!({
            "name": name, "database": self.database, "is_admin": self.is_admin, "token": self.token,
            "done": self.done.lock().await.take(), "page": params.page, "page_size": PAGE_SIZE,
        });
        content["params"] = json!(params);
        match self
            .templates
            .get_template(name)
            .and_then(|template| template.render(Serde(&content)))
        {
            Ok(html) => (status, Html(show_hidden_marks(&html))).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    }
}

/// A mark that turns text round could make one id or amount look like another.
fn show_hidden_marks(html: &str) -> String {
    let mut shown = String::with_capacity(html.len());
    for c in html.chars() {
        match c {
            c if is_unruly(c) && !c.is_ascii_whitespace() => shown.push_str(&tame(&c.to_string())),
            c => shown.push(c),
        }
    }
    shown
}

pub async fn not_found(State(console): Shared) -> Response {
    console.trouble(&Error::msg("there is no such page")).await
}
