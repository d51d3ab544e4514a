//! `sandproof serve`: the reference executor over HTTP.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use sandproof_executor::{Executor, Server, Settings, serve};
use sandproof_protocol::{GRACE, Kind, Limits};
use sandproof_sandbox::Pin;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::config::ConfigArgs;
use crate::exit::undecided;
use crate::signals;
use crate::target::{self, RuntimeName};
use crate::terminal::print;

const EXAMPLES: &str = "\
Example:
  SANDPROOF_TOKEN=... sandproof serve --listen 127.0.0.1:8080 --enable custom_rules,playground

Logs are JSON lines on stderr. SIGTERM lets the requests under way finish.";

/// Serve the reference executor over HTTP, with the token in SANDPROOF_TOKEN
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The kinds of request to accept: custom_rules, playground [default: none]
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    enable: Vec<Kind>,
    /// Where to run them [default: the best here]
    #[arg(long)]
    runtime: Option<RuntimeName>,
    /// Run this image and not our own: a tag or Id, or for embedded a folder from `sandproof image`
    #[arg(long, value_name = "REF", requires = "image_digest")]
    image_ref: Option<String>,
    /// What that image must be
    #[arg(long, value_name = "DIGEST", requires = "image_ref")]
    image_digest: Option<String>,
    /// How many sandboxes wait, started ahead; each is used once
    #[arg(long, value_name = "N", default_value_t = 2)]
    pool: u8,
    /// How many sandboxes work at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// How many more requests may wait before the next is refused as overloaded
    #[arg(long, value_name = "N", default_value_t = 64)]
    queue: u16,
    /// Print the address as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = args.config.load()?;
    let limits = config.limits(Limits::default().deadline);
    log_as_json();
    #[cfg(target_env = "gnu")]
    share_one_heap();
    signals::run(async |cancel| {
        let listener = TcpListener::bind(&args.listen).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {}; choose another with --listen HOST:PORT", args.listen)
        })?;
        let url = format!("http://{}", listener.local_addr()?);
        let reference = target::reference(args.runtime.or(config.target.runtime)).await?;
        if !reference.gaps.is_empty() {
            return Err(undecided(anyhow!(
                "serve does not start without every limit; see `sandproof doctor`"
            )));
        }
        let runtime = reference.tuned(config.tuning()).runtime();
        runtime.sweep().await;
        let given = args
            .image_ref
            .zip(args.image_digest)
            .map(|(reference, digest)| Pin { reference, digest });
        let pin = given.unwrap_or(reference.pin.clone());
        let token = crate::own_secrets::token();
        if token.is_none() {
            tracing::warn!("SANDPROOF_TOKEN is not set, so every request is refused");
        }
        if args.enable.is_empty() {
            tracing::warn!("no kind of request is enabled; see --enable");
        }
        let settings = Settings {
            kinds: args.enable,
            pool: args.pool.into(),
            concurrency: args.concurrency.into(),
            ..Settings::strict(limits, pin.clone())
        };
        let executor = Executor::new(runtime.clone(), settings);
        executor.warm().await.context("cannot use the image")?;
        let places = usize::from(args.concurrency) + usize::from(args.queue);
        let router = Server::new(Arc::new(executor.clone()), token, places).router();

        let served = async {
            tracing::info!(url, runtime = %reference.kind(), image = pin.digest, "listening");
            print(&if args.json {
                format!(
                    "{}\n",
                    json!({"url": url, "runtime": reference.kind(), "digest": pin.digest})
                )
            } else {
                format!("listening on {url}\n")
            })?;
            let signalled = cancel.clone().cancelled_owned();
            let stop = async {
                signalled.await;
                tracing::info!("stopping");
            };
            tokio::select! {
                biased;
                () = wind_down(&cancel, &executor, &limits) => anyhow::Ok(()),
                served = serve(listener, router, stop) => Ok(served?),
            }
        };
        let served = served.await;
        executor.shut_down().await;
        // An engine that was away may have left some of our sandboxes unremoved.
        runtime.sweep().await;
        served.map(|()| ExitCode::SUCCESS)
    })
}

/// glibc gives each thread a heap of its own, which keeps what a large request has freed. The
/// server's memory would then grow with the number of cores, whatever its budget.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn share_one_heap() {
    // SAFETY: it takes no pointer, and only sets a number under the allocator's own lock.
    unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
}

fn log_as_json() {
    tracing_subscriber::fmt()
        // The complaint about a full or closed stderr would go to stderr, and panic.
        .log_internal_errors(false)
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
}

/// After a signal, gives requests the time that one may take, and then fails those that are left.
async fn wind_down(signalled: &CancellationToken, executor: &Executor, limits: &Limits) {
    signalled.cancelled().await;
    sleep(limits.deadline + GRACE).await;
    executor.shut_down().await;
    // Their reports are still to be sent.
    sleep(GRACE).await;
}
