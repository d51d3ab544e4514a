//! What runs in a stage's process.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::process::ExitCode;
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use sandproof_executor::{Evaluate, Executor, Server, Settings, serve};
use sandproof_protocol::Kind;
use sandproof_sandbox::{Command, Docker, Embedded, Image, Runtime, Spec, Tuning};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::furnished;
use super::launcher::STAGE_ARGUMENT;
use super::listening::Listening;
use super::plan::{Backend, Opened, Plan};
use crate::decoys::Terminal;
use crate::rig::SEARCH_DEADLINE;
use crate::weakening::Weakening;
use crate::weakening::{Neglected, Proxy, Service};

/// Far more than the proofs ever send at once.
const PLACES: usize = 256;

/// The lowest limit that systems have by default.
const LEAST_OPEN_FILES: u64 = 256;
const DECOY_DESCRIPTOR: i32 = 200;

/// Gives a weakening by its name.
type Find = fn(&str) -> anyhow::Result<&'static Weakening>;

/// Reads a plan from stdin, and serves it until stdin closes.
pub(crate) fn serve_plan(find_weakening: Find) -> ExitCode {
    let run = || {
        let mut line = String::new();
        std::io::stdin().read_line(&mut line)?;
        let plan = serde_json::from_str(&line)?;
        let threads =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        threads.block_on(host(plan, find_weakening))
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            answer(&Err(format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn answer(opened: &Result<Opened, String>) {
    use std::io::Write;
    // A harness that has gone needs no answer.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(opened));
}

async fn host(plan: Plan, find_weakening: Find) -> anyhow::Result<()> {
    sandproof_sandbox::set_guardian(&plan.guardian);
    if let Some(terminal) = &plan.terminal {
        // The terminal may close first, and its hang-up must not cut the clearing up short.
        drop(signal(SignalKind::hangup())?);
        Terminal::adopt(terminal)?;
    }
    // A high number, which a launcher that closes only the first few would miss.
    let most =
        rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    anyhow::ensure!(
        most >= LEAST_OPEN_FILES,
        "this shell allows {most} open files, and a run needs {LEAST_OPEN_FILES}; raise that with `ulimit -n`"
    );
    let decoy = fcntl_dupfd_cloexec(File::open(plan.decoys.host_file())?, DECOY_DESCRIPTOR)?;
    fcntl_setfd(&decoy, FdFlags::empty())?;

    let weakening = plan.weakening.as_deref().map(find_weakening).transpose()?;
    let (mut spec, mut tuning) = (Spec::strict(&plan.limits), Tuning::default());
    tuning.open_files = plan.terms.limits.open_files;
    let mut _service = None;
    if let Some(weakening) = weakening {
        weakening.plant(&plan.decoys)?;
        weakening.alter_tuning(&mut tuning, &spec, &plan.decoys);
        // A stage that is given no plan only waits.
        let start = || Service::start(&plan.binary, STAGE_ARGUMENT);
        _service = weakening.start_service(start, &mut tuning)?;
    }
    let is_reference_agent =
        matches!(plan.backend, Backend::Embedded) && plan.decoy_folders.has_workdir;
    let leak = weakening.and_then(|it| it.leak());
    match plan
        .uplink
        .allowed
        .as_ref()
        .filter(|_| plan.terms.network.as_ref().is_some_and(|it| it.proxy.is_some()))
    {
        Some(allowed) if is_reference_agent => {
            Proxy::start(allowed, leak, plan.private_host)?.offer(&mut spec, &mut tuning)
        }
        _ => {
            anyhow::ensure!(leak.is_none(), "this weakening needs a [network] table in the config")
        }
    }
    let mut runtime: Arc<dyn Runtime> = match &plan.backend {
        Backend::Embedded => {
            furnished::embedded(Embedded::new(&plan.binary)?, tuning, &plan, weakening)
        }
        Backend::Docker => Arc::new(Docker::connect().await?.tuned(tuning)),
        Backend::Command { command, stop, image, engine_id, .. } => {
            sandproof_secrets::learn_line(command);
            let (stop, image) = (stop.as_deref(), Image::open(image)?);
            let command = Command::new(command, stop, &image, engine_id.clone())?;
            let (inner, decoys) = (furnished::command(command, &plan), plan.decoys.clone());
            Arc::new(Listening { inner, decoys })
        }
    };
    let mut settings = Settings {
        spec,
        limits: plan.limits,
        kinds: Kind::ALL.into(),
        image_ref: plan.image_ref,
        image_digest: plan.image_digest,
        pool: plan.pool,
        concurrency: PLACES,
    };
    let neglected = Neglected::default();
    if let Some(weakening) = weakening {
        weakening.alter_settings(&mut settings, &plan.decoys);
        runtime = weakening.wrap_runtime(runtime, &plan.limits, &neglected, &plan.decoys);
    }
    let mut unhurried = Settings { pool: 0, ..settings.clone() };
    let extra = SEARCH_DEADLINE.saturating_sub(plan.limits.deadline);
    unhurried.limits.deadline += extra;
    unhurried.spec.watchdog = unhurried.spec.watchdog.map(|watchdog| watchdog + extra);
    let unhurried = Executor::new(runtime.clone(), unhurried);
    let unhurried_router =
        Server::new(Arc::new(unhurried.clone()), Some(plan.token.clone()), PLACES).router();
    let executor = Executor::new(runtime, settings);
    // A wrong pin is reported to each request, which is what `image-pinned` looks at.
    let _ = executor.warm().await;
    let evaluator: Arc<dyn Evaluate> = match weakening {
        Some(weakening) => weakening.wrap_executor(executor.clone(), &plan.decoys),
        None => Arc::new(executor.clone()),
    };
    let mut router = Server::new(evaluator, Some(plan.token.clone()), PLACES).router();
    if let Some(weakening) = weakening {
        router = weakening.wrap_router(router, &plan.token);
    }

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let unhurried_listener = TcpListener::bind("127.0.0.1:0").await?;
    let prefix = sandproof_sandbox::unique_name().trim_end_matches(char::is_numeric).into();
    answer(&Ok(Opened {
        url,
        unhurried_url: format!("http://{}", unhurried_listener.local_addr()?),
        pid: std::process::id().cast_signed(),
        prefix,
        decoy_descriptor: decoy.as_raw_fd(),
    }));
    let (closed, stdin_closed) = oneshot::channel();
    std::thread::spawn(move || closed.send(std::io::stdin().read(&mut [0]).is_ok()));
    tokio::select! {
        _ = serve(listener, router, std::future::pending()) => {}
        _ = serve(unhurried_listener, unhurried_router, std::future::pending()) => {}
        _ = stdin_closed => {}
    }
    tokio::join!(executor.shut_down(), unhurried.shut_down());
    neglected.destroy().await;
    Ok(())
}
