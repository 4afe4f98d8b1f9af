//! An HTTP server that bounds its connections, drops slow ones, and drains when told to stop.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::terminal::{hinted, note};

const MAX_HEAD_BYTES: usize = 64 * 1024;
/// This frees the place of a client that never reads its answers.
const LIFETIME: Duration = Duration::from_secs(300);

/// From this call on, SIGTERM and SIGINT only complete the future.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut term, mut int) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = term.recv() => {}, _ = int.recv() => {} }
    })
}

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        hinted(format!("cannot listen on {address}: {error}"), "Choose another with --listen.")
    })
}

/// `patience` is the time for a request's headers. Its body and its answer may each take as long.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    max_connections: u32,
    patience: Duration,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let places = Arc::new(Semaphore::new(max_connections as usize));
    let (stopping, stopped) = watch::channel(());
    let mut stop = pin!(stop);
    loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        match tokio::select! { next = next => next, () = &mut stop => break } {
            (place, Ok((stream, _))) => {
                let talk = converse(stream, routes.clone(), patience, stopped.clone());
                tokio::spawn(async move { (talk.await, place) });
            }
            (_, Err(error)) => {
                note(format!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop((listener, stopping));
    drop(places.acquire_many(max_connections).await?);
    Ok(())
}

async fn converse(
    stream: TcpStream,
    routes: Router,
    patience: Duration,
    mut stopped: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
    );
    tokio::select! {
        _ = &mut connection => return,
        _ = stopped.changed() => {}
        () = sleep(LIFETIME) => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(3 * patience, connection).await;
}
