//! The connection to a server. The key goes to that server alone, and into no message.

use super::RemoteError;
use crate::generate::http;
use serde_json::Value;
use std::time::Duration;
use ureq::http::Request;
use url::Url;

const MAX_ANSWER_BYTES: u64 = 32 << 20;
const MAX_COMPLAINT_BYTES: usize = 400;

pub struct Client {
    /// With no slash at its end.
    pub base: String,
    key: Option<String>,
    agent: ureq::Agent,
}

pub struct Answer {
    pub status: u16,
    /// Null if it is not JSON.
    pub body: Value,
    pub retry_after: Option<Duration>,
    /// What to tell the user, if this turns out to be an error.
    pub complaint: String,
    /// All of an error's body in lower case, to look for its cause in. It may hold the key.
    pub refusal: String,
}

impl Client {
    pub fn new(url: &str, key: Option<&str>) -> Result<Self, RemoteError> {
        let url = Url::parse(url).map_err(|error| RemoteError::new(format!("its URL is invalid: {error}")))?;
        if !["http", "https"].contains(&url.scheme()) {
            return Err(RemoteError::new("its URL must begin with http:// or https://"));
        }
        // A URL ends up in results, summaries and the list of processes.
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(RemoteError::about_key("its URL may hold no user, password or query"));
        }
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        if key.is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(RemoteError::about_key("the key has a character that cannot be sent"));
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let config = http::client_config()
            .proxy(if crate::generate::is_loopback(&url) { None } else { ureq::Proxy::try_from_env() })
            .timeout_connect(Some(super::CONNECT_WAIT));
        Ok(Self {
            base: url.origin().ascii_serialization() + if path.is_empty() { "/v1" } else { path },
            key: key.map(str::to_owned),
            agent: config.build().new_agent(),
        })
    }

    /// Posts the body if there is one. An error means that no whole answer came.
    pub fn send(&self, path: &str, body: Option<&Value>, wait: Duration) -> Result<Answer, String> {
        let url = format!("{}/{path}", self.base);
        let exchange = || {
            let mut request = Request::builder().uri(&url);
            if let Some(key) = &self.key {
                request = request.header("Authorization", format!("Bearer {key}"));
            }
            let mut response = match body {
                Some(body) => {
                    let request = request.method("POST").header("Content-Type", "application/json");
                    self.run(request.body(body.to_string())?, wait)?
                }
                None => self.run(request.body(())?, wait)?,
            };
            let text = crate::read_text(response.body_mut().as_reader(), MAX_ANSWER_BYTES)?;
            Ok::<_, ureq::Error>((response, text))
        };
        let (response, text) = exchange().map_err(|error| self.safe(&format!("no answer from {url}: {error}")))?;
        let (status, body) = (response.status(), serde_json::from_str::<Value>(&text).unwrap_or_default());
        // Written anew, so that no escape of the server's hides the key.
        let text = if body.is_null() { text } else { body.to_string() };
        let said =
            match [&body["error"]["message"], &body["error"], &body["message"]].into_iter().find_map(Value::as_str) {
                _ if status.is_redirection() => "redirects are not followed, so give the final URL",
                message => message.unwrap_or(&text),
            };
        let complaint = self.safe(&format!("{url} answered {status}: {said}"));
        let refusal = if status.is_success() { String::new() } else { text.to_lowercase() };
        Ok(Answer {
            status: status.as_u16(),
            retry_after: http::retry_after(response.headers()),
            complaint,
            refusal,
            body,
        })
    }

    fn run(
        &self,
        request: Request<impl ureq::AsSendBody>,
        wait: Duration,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        self.agent.run(self.agent.configure_request(request).timeout_global(Some(wait)).build())
    }

    /// A server may quote the key that it refuses.
    pub fn safe(&self, message: &str) -> String {
        let mut message = message.replace(char::is_control, " ");
        if let Some(key) = &self.key {
            // As it is, and as JSON spells it, which a gateway may quote within its own message.
            let escaped = key.replace('\\', r"\\").replace('"', "\\\"");
            for spelling in [&escaped.replace('/', r"\/"), &escaped, key] {
                message = message.replace(spelling, "[key]");
            }
        }
        message[..message.floor_char_boundary(MAX_COMPLAINT_BYTES)].trim_end().to_owned()
    }
}
