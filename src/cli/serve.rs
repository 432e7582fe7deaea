//! `formwork serve`.

use super::Status;
use super::models::ModelArgs;
use anyhow::Result;
use formwork::{Extractor, Server, ServerOptions};
use std::io::Write;

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Any but loopback needs an API key
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The key that clients must send. Other users of this machine can see an option, so prefer the variable
    #[arg(long, value_name = "KEY", env = "FORMWORK_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// How many requests may wait for a place in the batch; more get a 429
    #[arg(long, value_name = "N", default_value_t = 128)]
    max_queue: u16,
    /// A larger request gets a 413
    #[arg(long, value_name = "MB", default_value_t = 6)]
    max_body_mb: u16,
    /// A stronger model for the last attempt at a structured answer, loaded only if needed
    #[arg(long, value_name = "MODEL")]
    escalate_to: Option<String>,
    #[command(flatten)]
    model: ModelArgs,
}

impl Serve {
    pub fn run(self) -> Result<Status> {
        let (model, stronger) = (self.model.open()?, self.model.open_stronger(self.escalate_to.as_deref())?);
        let (name, processor) = (model.short_name(), model.processor());
        let server_options = ServerOptions {
            model: name.clone(),
            api_key: self.api_key.filter(|key| !key.is_empty()),
            max_queue: self.max_queue.into(),
            max_body_bytes: usize::from(self.max_body_mb) * 1_000_000,
        };
        // A port that is taken should be noticed before a model is downloaded.
        let server = Server::bind(&self.host, self.port, server_options)?;
        let mut extractor = Extractor::typed(model.load()?);
        if let Some(stronger) = stronger {
            extractor = stronger.back_up(extractor)?;
        }
        server.stop_at_signals()?;
        writeln!(std::io::stderr(), "Serving {name} at http://{}/v1, on {processor}", server.address())?;
        server.run(extractor);
        Ok(Status::AllSucceeded)
    }
}
