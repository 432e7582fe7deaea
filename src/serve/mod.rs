//! OpenAI's chat completions over the same loop. One thread speaks HTTP, and another runs the batch.

mod body;
mod chat;
mod completion;
mod connections;
mod error;
mod format;
mod guard;
mod metrics;
mod prose;
mod worker;

use crate::{Extractor, Typed};
use anyhow::{Context, Result, ensure};
use body::{Bodies, Body};
use chat::Chat;
use completion::{Envelope, Stream};
use error::ApiError;
use format::Tasks;
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, StatusCode};
use metrics::Metrics;
use serde_json::{Value, json};
use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Weak, mpsc};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use worker::{Event, Order};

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
    stop: UnboundedSender<()>,
    stops: UnboundedReceiver<()>,
}

struct State {
    options: ServerOptions,
    is_loopback: bool,
    places: Arc<Semaphore>,
    place_count: usize,
    bodies: Bodies,
    orders: mpsc::Sender<Order>,
    /// Alive for as long as the thread that runs the batch is.
    batch: Weak<()>,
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
        let (stop, stops) = unbounded_channel();
        Ok(Self { runtime, address: listener.local_addr()?, listener, options, stop, stops })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// From now on Ctrl-C or SIGTERM stops the server, once its open requests are answered. A second does not wait.
    pub fn stop_at_signals(&self) -> Result<()> {
        let _within = self.runtime.enter();
        connections::stop_at_signals(&self.stop).context("cannot listen for signals")
    }

    /// A function that does what such a signal does.
    pub fn stopper(&self) -> impl Fn() + Send + use<> {
        let stop = self.stop.clone();
        move || {
            let _ = stop.send(());
        }
    }

    /// Runs the batch on this thread, until the server is stopped.
    pub fn run(self, extractor: Extractor<Typed>) {
        let Self { runtime, listener, address, options, stops, .. } = self;
        let ((orders, queue), metrics) = (mpsc::channel(), Arc::<Metrics>::default());
        let (place_count, batch) = (extractor.runner.capacity() + options.max_queue, Arc::new(()));
        let state = State {
            bodies: Bodies::new(options.max_body_bytes),
            options,
            is_loopback: address.ip().is_loopback(),
            places: Arc::new(Semaphore::new(place_count)),
            place_count,
            orders,
            batch: Arc::downgrade(&batch),
            tasks: Tasks::default(),
            metrics: Arc::clone(&metrics),
        };
        // The runtime's end drops the state, and with it the sender of orders, which ends the batch.
        std::thread::spawn(move || runtime.block_on(connections::serve(listener, Arc::new(state), stops)));
        worker::work(extractor.runner, &queue, &metrics);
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
    let body = state.bodies.read(body, guard::admit(&head.headers, state.is_loopback, key)).await?;
    let model = json!({"id": options.model, "object": "model", "created": 0, "owned_by": "formwork"});
    match (&head.method, head.uri.path()) {
        (&Method::POST, "/v1/chat/completions") => complete(body, state).await,
        (&Method::GET, "/v1/models") => Ok(json_response(&json!({"object": "list", "data": [model]}))),
        (&Method::GET, path) if path.strip_prefix("/v1/models/") == Some(&options.model) => Ok(json_response(&model)),
        (&Method::GET | &Method::HEAD, "/health") if state.batch.strong_count() == 0 => {
            Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "internal_error", "the model has stopped"))
        }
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

async fn complete(body: Body, state: &Arc<State>) -> Result<Response, ApiError> {
    let place = Arc::clone(&state.places).try_acquire_owned().map_err(|_| ApiError::busy("the queue is full"))?;
    let (shared, (events, mut news)) = (Arc::clone(state), unbounded_channel());
    // A large schema or a long text takes a while to prepare, which must hold up neither the batch nor other clients.
    let prepare = tokio::task::spawn_blocking(move || {
        let chat = Chat::parse(body.bytes())?;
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
