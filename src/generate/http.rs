//! What the requests to a model server and to the hub have in common.

use std::time::{Duration, SystemTime};
use ureq::config::ConfigBuilder;
use ureq::http::HeaderMap;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

const MAX_RETRIES: u32 = 5;
/// A longer wait means that a quota is spent, and not that the server is busy.
const MAX_PAUSE: Duration = Duration::from_secs(301);

/// Trusts the system's certificates, and leaves statuses and redirects to the caller.
pub fn client_config() -> ConfigBuilder<AgentScope> {
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .max_redirects(0)
}

/// The `Retry-After` header, which is a number of seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}

/// The pause before the next try: what the server asks for, or else one that doubles.
pub fn pause(retries: u32, asked: Option<Duration>) -> Duration {
    // The jitter keeps a batch that was refused together from coming back together.
    asked.unwrap_or_else(|| super::backoff(retries).mul_f64(1.0 + fastrand::f64() / 4.0))
}

pub fn is_worth_retrying(retries: u32, pause: Duration) -> bool {
    retries < MAX_RETRIES && pause <= MAX_PAUSE
}
