//! Accepts connections until the server is told to stop, and then lets the open requests finish.

use super::{State, body, respond};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

/// Returns when the last connection has ended after a first stop, or at a second.
pub async fn serve(listener: TcpListener, state: Arc<State>, mut stops: UnboundedReceiver<()>) {
    let connections = GracefulShutdown::new();
    until_stopped(accept(listener, &state, &connections), &mut stops).await;
    until_stopped(connections.shutdown(), &mut stops).await;
}

async fn until_stopped(work: impl Future<Output = ()>, stops: &mut UnboundedReceiver<()>) {
    let mut work = pin!(work);
    poll_fn(|context| match stops.poll_recv(context) {
        Poll::Ready(Some(())) => Poll::Ready(()),
        _ => work.as_mut().poll(context),
    })
    .await;
}

async fn accept(listener: TcpListener, state: &Arc<State>, connections: &GracefulShutdown) {
    loop {
        let Ok((connection, _)) = listener.accept().await else {
            // Out of file descriptors, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = connection.set_nodelay(true);
        let state = Arc::clone(state);
        let service = hyper::service::service_fn(move |request| respond(request, Arc::clone(&state)));
        let mut http = hyper::server::conn::http1::Builder::new();
        // By default, each connection's buffer grows to 400 KB.
        http.timer(TokioTimer::new()).max_buf_size(body::FREE_BYTES);
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(connection), service)));
    }
}

/// Sends a stop for each Ctrl-C, and on Unix for each SIGTERM. It must be called within the runtime.
pub fn stop_at_signals(stop: &UnboundedSender<()>) -> std::io::Result<()> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];
    for mut signal in signals {
        let stop = stop.clone();
        tokio::spawn(async move { while signal.recv().await.is_some() && stop.send(()).is_ok() {} });
    }
    Ok(())
}
