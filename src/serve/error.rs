//! Errors in OpenAI's shape.

use super::{Response, json_response};
use crate::{Failure, Reason};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use serde_json::{Value, json};

pub struct ApiError {
    status: StatusCode,
    pub body: Value,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        let kind = match status.as_u16() {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        Self {
            status,
            body: json!({"error": {"message": message.to_string(), "type": kind, "param": null, "code": code}}),
        }
    }

    pub fn invalid<'a>(parameter: impl Into<Option<&'a str>>, cause: impl std::fmt::Display) -> Self {
        let parameter = parameter.into();
        let message = format!("{}: {cause}", parameter.unwrap_or("the body"));
        Self::new(StatusCode::BAD_REQUEST, "invalid_value", message).with("param", parameter.into())
    }

    pub fn unsupported(parameter: &str, cause: impl std::fmt::Display) -> Self {
        Self::invalid(parameter, cause).with("code", "unsupported_parameter".into())
    }

    /// The client should try again in a moment.
    pub fn busy(message: &str) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
    }

    fn with(mut self, name: &str, value: Value) -> Self {
        self.body["error"][name] = value;
        self
    }

    pub fn into_response(self) -> Response {
        let mut response = json_response(&self.body);
        *response.status_mut() = self.status;
        let (name, value) = match self.status {
            StatusCode::TOO_MANY_REQUESTS => ("retry-after", "1"),
            StatusCode::UNAUTHORIZED => ("www-authenticate", "Bearer"),
            // OpenAI's clients repeat a 5xx unless told not to, and the loop has tried already.
            _ => ("x-should-retry", "false"),
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let reason = json!(failure.reason);
        let (status, code) = match failure.reason {
            // Any other bad input is refused before it is queued.
            Reason::BadInput => (StatusCode::BAD_REQUEST, Some("context_length_exceeded")),
            Reason::ValidationFailed | Reason::BudgetExceeded => (StatusCode::UNPROCESSABLE_ENTITY, None),
            Reason::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, None),
            Reason::ModelError => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        Self::new(status, code.or(reason.as_str()).unwrap_or_default(), &failure).with("failure", json!(failure))
    }
}
