//! Who may ask.

use super::ApiError;
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HOST, HeaderMap, HeaderValue, ORIGIN};
use subtle::ConstantTimeEq;
use url::Url;

pub fn admit(headers: &HeaderMap, is_loopback: bool, key: Option<&str>) -> Result<(), ApiError> {
    // A web page can reach loopback: from its own origin, or by pointing its own name there.
    for (name, scheme) in [(HOST, "http://"), (ORIGIN, "")] {
        let is_local = |value: &HeaderValue| {
            let url = value.to_str().ok().and_then(|value| Url::parse(&format!("{scheme}{value}")).ok());
            url.is_some_and(|url| crate::generate::is_loopback(&url))
        };
        if is_loopback && !headers.get_all(&name).iter().all(is_local) {
            let message = format!("the {name} header names another machine, and this server is for this one only");
            return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_request", message));
        }
    }
    let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer ")).unwrap_or_default().1;
    match key {
        Some(key) if !bool::from(given.ct_eq(key.as_bytes())) => {
            Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", "the API key is missing or wrong"))
        }
        _ => Ok(()),
    }
}
