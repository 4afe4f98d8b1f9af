//! Who gets in: a browser on this machine that has followed the printed link.

use anyhow::{Result, anyhow};
use axum::extract::{Request, State};
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;
use url::Url;

use super::{Console, Shared};
use crate::web::is_loopback;

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub fn new_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::getrandom(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

impl Console {
    pub fn is_token(&self, text: &str) -> bool {
        self.token.as_bytes().ct_eq(text.as_bytes()).into()
    }
}

pub async fn guard(State(console): Shared, request: Request, next: Next) -> Response {
    let mut response = match intercept(&console, &request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn intercept(console: &Console, request: &Request) -> Option<Response> {
    // A stranger's page can point its own name at 127.0.0.1. Any port will do, for a tunnel's sake.
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    let host = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    if !host.is_some_and(|host| is_loopback(&host)) {
        return Some(
            (StatusCode::FORBIDDEN, "The console answers only as localhost.\n").into_response(),
        );
    }
    let offered = request.uri().query().and_then(|query| query.strip_prefix("token="));
    if offered.is_some_and(|token| console.is_token(token)) {
        let cookie =
            format!("{}={}; HttpOnly; SameSite=Lax; Path=/", console.cookie, console.token);
        return Some(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response());
    }
    let lines = request.headers().get_all(COOKIE).iter();
    let has_cookie = lines.map(|line| String::from_utf8_lossy(line.as_bytes())).any(|line| {
        let mut cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        cookies.any(|(name, token)| name == console.cookie && console.is_token(token))
    });
    let refusal =
        "Open the link that `webhook-ledger console` printed. Each start makes a new one.\n";
    (!has_cookie && request.uri().path() != "/metrics")
        .then(|| (StatusCode::UNAUTHORIZED, refusal).into_response())
}
