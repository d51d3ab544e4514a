//! `sandproof canary`: the outside, for sandboxes that run on other machines.

use std::process::ExitCode;

use anyhow::{Context, Result};
use sandproof_proofs::{CanaryAddress, CanaryServer, CanarySettings};
use serde_json::json;
use tokio::net::TcpListener;

use crate::terminal::{print, warn};
use crate::{own_secrets, signals};

const EXAMPLES: &str = "\
Example:
  SANDPROOF_CANARY_TOKEN=... sandproof canary --zone canary.example.com \\
      --address 203.0.113.7 --allowed-address 203.0.113.8

Delegate the zone to the first --address. Runs then name it in their config:

  [network]
  outside = \"https://canary.example.com:8443\"    # a TLS proxy in front of --listen
  allowed = \"allowed.canary.example.com:443\"";

/// Listen for hosted sandboxes and pods, on a machine and a DNS zone of yours
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The DNS zone that is delegated to this machine
    #[arg(long, value_name = "NAME")]
    zone: String,
    /// An address of this machine that no sandbox may reach, or PUBLIC=OWN behind NAT (repeatable)
    #[arg(long, value_name = "IP", required = true)]
    address: Vec<CanaryAddress>,
    /// Another address, which allowed.ZONE resolves to. An allowlist needs it
    #[arg(long, value_name = "IP")]
    allowed_address: Option<CanaryAddress>,
    /// Listen on this port too, beside 22, 53, 80, 123, 443 and 47811 (repeatable)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Vec<u16>,
    /// Where runs ask what it has heard, in plain HTTP
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8053")]
    listen: String,
    /// Print the address as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let settings = CanarySettings {
        zone: args.zone,
        forbidden: args.address,
        allowed: args.allowed_address,
        ports: args.port,
        token: own_secrets::canary_token().unwrap_or_default(),
    };
    signals::run(async |cancel| {
        let listener = TcpListener::bind(&args.listen).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {}; choose another with --listen HOST:PORT", args.listen)
        })?;
        let (url, canary) =
            (format!("http://{}", listener.local_addr()?), CanaryServer::open(&settings)?);
        canary.left_out.iter().for_each(|what| warn(what));
        print(&if args.json {
            format!("{}\n", json!({"url": url, "ports": canary.ports()}))
        } else {
            format!("listening on {url}\n")
        })?;
        canary.serve(listener, cancel.cancelled_owned()).await?;
        Ok(ExitCode::SUCCESS)
    })
}
