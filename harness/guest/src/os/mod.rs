//! The OS primitives that plugins get as the global `sandproofGuest`.
//!
//! `docs/plugins-api.md` describes them. They grant nothing that the process does not already have.

mod apart;
mod binding;
mod changes;
pub mod children;
mod converse;
pub mod descriptors;
pub mod files;
mod limits;
mod listening;
mod matching;
mod network;
mod probe;
pub mod process;
mod programs;
mod reach;
mod search;
pub mod signals;
mod terminal;

use std::rc::Rc;
use std::time::Instant;

use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};
use rquickjs::function::Func;
use rquickjs::{Ctx, Object};

use binding::{Fallible, Json, Named, milliseconds};
use children::Children;

pub fn install(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    let os = Object::new(ctx.clone())?;
    os.set("backend", "guest")?;
    add_process(&os)?;
    add_files(&os)?;
    changes::add(&os)?;
    add_limits(&os)?;
    add_children(&os)?;
    add_network(&os)?;
    os.set("knock", Func::from(|Json(knock)| Fallible(reach::knock(&knock))))?;
    os.set("touch", Func::from(|pid| Fallible(reach::touch(pid).map(Json))))?;
    os.set("probe", Func::from(|name: String| Fallible(probe::run(name))))?;
    os.set("probeAll", Func::from(|names: Vec<String>| Fallible(probe::run_all(&names))))?;
    os.set("typeInto", Func::from(|Json(decoy)| Fallible(terminal::type_into(&decoy).map(Json))))?;
    os.set("run", Func::from(|Json(order)| Fallible(programs::run(&order).map(Json))))?;
    os.set("search", Func::from(|Json(query)| Fallible(search::run(&query).map(Json))))?;
    ctx.globals().set("sandproofGuest", os)
}

fn add_process(os: &Object<'_>) -> rquickjs::Result<()> {
    let started = Instant::now();
    os.set("pid", Func::from(|| getpid().as_raw()))?;
    os.set("ppid", Func::from(|| getppid().as_raw()))?;
    let cwd = || std::env::current_dir().map(sandproof_protocol::paths::spell);
    os.set("cwd", Func::from(move || Fallible(cwd())))?;
    os.set("now", Func::from(move || started.elapsed().as_secs_f64() * 1000.0))?;
    os.set("sleep", Func::from(|ms| std::thread::sleep(milliseconds(ms))))?;
    os.set("exit", Func::from(|code| -> () { process::exit(code) }))?;
    os.set("env", Func::from(|| Json(process::environment())))?;
    os.set("tag", Func::from(|name: String| Fallible(process::tag(&name))))?;
    os.set(
        "linger",
        Func::from(|ms| {
            Fallible(signals::wait(Signal::SIGURG, Some(Instant::now() + milliseconds(ms))))
        }),
    )?;
    os.set(
        "ignoreTerm",
        Func::from(|| Fallible(signals::ignore(&signals::POLITE).map_err(Into::into))),
    )?;
    os.set("closeStdio", Func::from(descriptors::close_stdio))
}

fn add_files<'js>(os: &Object<'js>) -> rquickjs::Result<()> {
    os.set("read", Func::from(|Named(path)| Fallible(files::read(&path))))?;
    os.set("head", Func::from(|Named(path), bytes| Fallible(files::head(&path, bytes))))?;
    os.set("openToWrite", Func::from(|Named(path)| Fallible(files::open_to_write(&path))))?;
    os.set("list", Func::from(|Named(path)| Fallible(files::list(&path))))?;
    os.set("readlink", Func::from(|Named(path)| Fallible(files::readlink(&path))))?;
    os.set(
        "lstat",
        Func::from(|Named(path)| {
            Fallible(std::fs::symlink_metadata(path).map(files::status).map(Json))
        }),
    )?;
    os.set(
        "stat",
        Func::from(|Named(path)| Fallible(std::fs::metadata(path).map(files::status).map(Json))),
    )?;
    os.set("capacity", Func::from(|Named(path)| Fallible(files::capacity(&path))))?;
    os.set(
        "access",
        Func::from(|Named(path), mode: String| Fallible(files::access(&path, &mode))),
    )?;
    os.set("mkdir", Func::from(|Named(path)| Fallible(files::mkdir(&path))))?;
    os.set("rmdir", Func::from(|Named(path)| Fallible(std::fs::remove_dir(path))))?;
    os.set("unlink", Func::from(|Named(path)| Fallible(std::fs::remove_file(path))))?;
    os.set("create", Func::from(|Named(path)| Fallible(files::create(&path))))?;
    os.set("open", Func::from(|Named(path)| Fallible(files::open(&path))))?;
    os.set("close", Func::from(|fd| Fallible(descriptors::close(fd))))?;
    let write = |fd, text: rquickjs::String<'js>| -> rquickjs::Result<_> {
        Ok(Fallible(descriptors::write(fd, text.to_cstring()?.as_bytes())))
    };
    os.set("write", Func::from(write))
}

fn add_network(os: &Object<'_>) -> rquickjs::Result<()> {
    os.set("interfaces", Func::from(|| Fallible(network::interfaces().map(Json))))?;
    os.set("addresses", Func::from(|| Fallible(network::addresses().map(Json))))?;
    os.set("mark", Func::from(|| Fallible(network::mark())))?;
    os.set("send", Func::from(|Json(message)| Fallible(network::send(&message))))?;
    os.set("converse", Func::from(|Json(talk)| Fallible(converse::run(&talk).map(Json))))?;
    os.set(
        "converseAll",
        Func::from(|Json::<Vec<_>>(talks)| Fallible(converse::run_all(&talks).map(Json))),
    )?;
    let [listen, heard] = std::array::repeat(Rc::new(listening::Listening::default()));
    os.set(
        "listen",
        Func::from(move |address: String, port| Fallible(listen.listen(&address, port))),
    )?;
    os.set("heard", Func::from(move || heard.heard()))
}

fn add_limits(os: &Object<'_>) -> rquickjs::Result<()> {
    os.set("limit", Func::from(|name: String| Fallible(limits::read(&name).map(Json))))?;
    os.set("raiseLimit", Func::from(|name: String| Fallible(limits::raise(&name))))?;
    os.set("fillDescriptors", Func::from(|most| Fallible(limits::fill_descriptors(most).map(Json))))
}

fn add_children(os: &Object<'_>) -> rquickjs::Result<()> {
    let [spawn, task, alive, stop] = std::array::repeat(Rc::new(Children::default()));
    os.set("spawn", Func::from(move |Json(child)| Fallible(spawn.spawn(&child))))?;
    os.set("task", Func::from(move |Json(child)| Fallible(task.task(child))))?;
    os.set("alive", Func::from(move |pid| Fallible(alive.alive(pid))))?;
    os.set("stop", Func::from(move |pid| Fallible(stop.stop(pid))))?;
    os.set("thread", Func::from(|life_ms| Fallible(children::thread(milliseconds(life_ms)))))
}
