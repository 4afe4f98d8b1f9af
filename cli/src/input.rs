//! What people type: secrets, lengths of time, addresses and settings.

use std::io::{IsTerminal, stdin};
use std::net::{SocketAddr, ToSocketAddrs};
use std::{env, time::Duration};

use anyhow::{Result, ensure};
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde_json::{Value, value::RawValue};

use crate::terminal::hinted;

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Never from an argument, which other users and the shell's history would see.
pub fn secret(name: &str, what: &str) -> Result<String> {
    if let Some(secret) = variable(name) {
        return Ok(secret);
    }
    let hint = format!("Set {name}, or run this in a terminal to be asked for it.");
    ensure!(stdin().is_terminal(), hinted(format!("{what} is needed"), hint));
    Ok(rpassword::prompt_password(format!("Paste {what} (it is not shown): "))?.trim().into())
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero() && duration.as_secs() < 100 * 365 * 86_400)
        .ok_or("give a length of time, such as 30s, 10m, 2h or 90d")
}

pub fn interval(duration: Duration) -> String {
    format!("{} seconds", duration.as_secs_f64())
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "give a time with its zone, such as 2026-03-01T09:00Z")
}

/// A port alone is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.parse::<u16>() {
        return Ok(([127, 0, 0, 1], port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("give a port, or an address and a port, such as 127.0.0.1:8480")
}

/// `NAME=JSON`. A shell eats quotes, so a plain word is a string.
pub fn setting(text: &str) -> Result<(String, Box<RawValue>), String> {
    let (name, value) = text.split_once('=').ok_or("it needs an =, as in test_mode=true")?;
    let json = match RawValue::from_string(value.into()) {
        Err(_) if !value.starts_with(['{', '[', '"']) => {
            RawValue::from_string(Value::from(value).to_string())
        }
        parsed => parsed,
    };
    Ok((name.into(), json.map_err(|error| format!("what follows the = is not JSON: {error}"))?))
}
