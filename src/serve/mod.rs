//! OpenAI's chat completions over the same loop. One thread speaks HTTP, and another runs the batch.

mod chat;
mod completion;
mod error;
mod format;
mod guard;
mod metrics;
mod prose;
mod worker;

use crate::{Extractor, Typed};
use anyhow::{Context, Result, ensure};
use chat::Chat;
use completion::{Envelope, Stream};
use error::ApiError;
use format::Tasks;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use metrics::Metrics;
use serde_json::{Value, json};
use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use worker::{Event, Order};

/// How long a client may take to send a body. For its headers it has hyper's 30 s.
const BODY_WAIT: Duration = Duration::from_secs(60);
/// A client that is still sending would not hear a refusal, so this much of a refused body is read and dropped.
const MAX_DROPPED_BYTES: usize = 64 << 20;
/// Compiling a schema recurses as deep as the schema nests.
const STACK_BYTES: usize = 16 << 20;

type Response = hyper::Response<Either<Full<Bytes>, Stream>>;

pub struct ServerOptions {
    /// The name that clients are told.
    pub model: String,
    pub api_key: Option<String>,
    /// How many requests may wait beyond those in the batch.
    pub max_queue: usize,
    pub max_body_bytes: usize,
}

/// A port that is claimed, and not yet answered on.
pub struct Server {
    runtime: tokio::runtime::Runtime,
    listener: TcpListener,
    address: SocketAddr,
    options: ServerOptions,
}

struct State {
    options: ServerOptions,
    is_loopback: bool,
    places: Arc<Semaphore>,
    place_count: usize,
    orders: mpsc::Sender<Order>,
    tasks: Tasks,
    metrics: Arc<Metrics>,
}

impl Server {
    pub fn bind(host: &str, port: u16, options: ServerOptions) -> Result<Self> {
        let found = (host, port).to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        let address = found.with_context(|| format!("{host} is not an address"))?;
        ensure!(
            address.ip().is_loopback() || options.api_key.is_some(),
            "other machines can reach {host}, so it needs an API key; set FORMWORK_API_KEY"
        );
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        let listener = runtime.block_on(async {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            // The usual backlog of 128 drops connections in a burst.
            socket.listen(4096)
        });
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { runtime, address: listener.local_addr()?, listener, options })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Runs the batch on this thread, for as long as the process lives.
    pub fn run(self, extractor: Extractor<Typed>) {
        let Self { runtime, listener, address, options } = self;
        let ((orders, queue), metrics) = (mpsc::channel(), Arc::<Metrics>::default());
        let place_count = extractor.runner.capacity() + options.max_queue;
        let state = State {
            options,
            is_loopback: address.ip().is_loopback(),
            places: Arc::new(Semaphore::new(place_count)),
            place_count,
            orders,
            tasks: Tasks::default(),
            metrics: Arc::clone(&metrics),
        };
        std::thread::spawn(move || runtime.block_on(accept(listener, Arc::new(state))));
        worker::work(extractor.runner, &queue, &metrics);
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    loop {
        let Ok((connection, _)) = listener.accept().await else {
            // Out of file descriptors, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = connection.set_nodelay(true);
        let state = Arc::clone(&state);
        let service = hyper::service::service_fn(move |request| respond(request, Arc::clone(&state)));
        let mut http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(http.timer(TokioTimer::new()).serve_connection(TokioIo::new(connection), service));
    }
}

/// When a client leaves, hyper drops this future, and with it the request's place.
async fn respond(request: Request<Incoming>, state: Arc<State>) -> Result<Response, Infallible> {
    let is_chat = request.uri().path() == "/v1/chat/completions";
    let response = route(request, &state).await.unwrap_or_else(ApiError::into_response);
    if is_chat {
        state.metrics.count_response(response.status());
    }
    Ok(response)
}

async fn route(request: Request<Incoming>, state: &Arc<State>) -> Result<Response, ApiError> {
    let ((head, body), options) = (request.into_parts(), &state.options);
    let key = options.api_key.as_deref().filter(|_| head.uri.path() != "/health");
    let admitted = guard::admit(&head.headers, state.is_loopback, key);
    let body =
        tokio::time::timeout(BODY_WAIT, read(body, admitted.as_ref().map_or(0, |()| options.max_body_bytes))).await;
    admitted?;
    let body = body.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive"))??;
    let model = json!({"id": options.model, "object": "model", "created": 0, "owned_by": "formwork"});
    match (&head.method, head.uri.path()) {
        (&Method::POST, "/v1/chat/completions") => complete(body, state).await,
        (&Method::GET, "/v1/models") => Ok(json_response(&json!({"object": "list", "data": [model]}))),
        (&Method::GET, path) if path.strip_prefix("/v1/models/") == Some(&options.model) => Ok(json_response(&model)),
        (&Method::GET | &Method::HEAD, "/health") => Ok(json_response(&json!({"status": "ok"}))),
        (&Method::GET, "/metrics") => {
            let text = state.metrics.text(state.place_count - state.places.available_permits());
            Ok(response("text/plain; version=0.0.4", Either::Left(text.into())))
        }
        (method, path) => {
            let message = format!("there is no {method} {path}; chat is POST /v1/chat/completions");
            Err(ApiError::new(StatusCode::NOT_FOUND, "not_found", message))
        }
    }
}

async fn read(mut body: Incoming, max_bytes: usize) -> Result<Vec<u8>, ApiError> {
    let (mut bytes, mut length) = (Vec::new(), 0);
    while length <= max_bytes + MAX_DROPPED_BYTES
        && let Some(frame) = body.frame().await
    {
        let data = frame.map_err(|error| ApiError::invalid(None, error))?.into_data().unwrap_or_default();
        length += data.len();
        if length <= max_bytes {
            bytes.extend_from_slice(&data);
        }
    }
    if length > max_bytes {
        let message = format!("the body is larger than the limit of {max_bytes} bytes");
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
    }
    Ok(bytes)
}

async fn complete(body: Vec<u8>, state: &Arc<State>) -> Result<Response, ApiError> {
    let place = Arc::clone(&state.places)
        .try_acquire_owned()
        .map_err(|_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", "the queue is full"))?;
    let (shared, (events, mut news)) = (Arc::clone(state), tokio::sync::mpsc::unbounded_channel());
    // A large schema takes a while to compile, which must hold up neither the batch nor other clients.
    let prepare = tokio::task::spawn_blocking(move || {
        let chat = Chat::parse(&body)?;
        let envelope = Envelope::new(&shared.options.model, chat.streams, chat.streams_usage);
        Ok::<_, ApiError>((envelope, Order::new(chat, &shared.tasks, events)?, place))
    });
    let broken = || ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "the request was dropped");
    let (envelope, order, place) = prepare.await.map_err(|_| broken())??;
    state.orders.send(order).map_err(|_| broken())?;
    // Nothing is sent before there is something to send, so that a failure has a status of its own.
    match news.recv().await.ok_or_else(broken)? {
        Event::Done(Err(error)) => Err(error),
        Event::Done(Ok(completion)) if !envelope.streams => Ok(json_response(&envelope.whole(completion))),
        first => Ok(response("text/event-stream", Either::Right(Stream::new(envelope, first, news, place)))),
    }
}

fn response(content_type: &'static str, body: Either<Full<Bytes>, Stream>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn json_response(body: &Value) -> Response {
    response("application/json", Either::Left(body.to_string().into()))
}
