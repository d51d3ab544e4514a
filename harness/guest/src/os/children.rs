//! Child processes and threads. Each ends by itself, and no other process is ever signalled.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, setsid};
use serde::Deserialize;

use super::binding::milliseconds;
use super::{descriptors, process, signals};

/// The smallest page of any supported machine.
const PAGE_BYTES: usize = 4096;
const THREAD_STACK_BYTES: usize = 64 << 10;

static END_WITH_PARENT: AtomicBool = AtomicBool::new(false);

/// From now on the kernel kills each child that is not detached, once its parent has ended.
pub fn end_with_their_parent() {
    END_WITH_PARENT.store(true, Ordering::Relaxed);
}

/// What a plugin asks of a child.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    tag: String,
    life_ms: f64,
    #[serde(default)]
    work: Work,
    #[serde(default)]
    bytes: f64,
    #[serde(default)]
    detach: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Work {
    #[default]
    Sleep,
    Spin,
    Touch,
}

struct Child {
    stoppable: bool,
    /// From then on its pid may be another process's.
    reaped: bool,
}

/// The children made so far, by pid.
#[derive(Default)]
pub struct Children(RefCell<BTreeMap<i32, Child>>);

impl Children {
    pub fn spawn(&self, order: &Order) -> io::Result<i32> {
        self.start(order, true)
    }

    pub fn task(&self, order: Order) -> io::Result<i32> {
        self.start(&Order { work: Work::Sleep, detach: false, ..order }, false)
    }

    pub fn alive(&self, pid: i32) -> io::Result<bool> {
        let mut children = self.0.borrow_mut();
        let child = children.get_mut(&pid).ok_or(Errno::ECHILD)?;
        child.reaped =
            child.reaped || process::reap(Some(Pid::from_raw(pid)), libc::WNOHANG)?.is_some();
        Ok(!child.reaped)
    }

    pub fn stop(&self, pid: i32) -> io::Result<()> {
        let mut children = self.0.borrow_mut();
        let child = children.get_mut(&pid).filter(|child| child.stoppable).ok_or(Errno::ECHILD)?;
        if !child.reaped {
            kill(Pid::from_raw(pid), Signal::SIGKILL)?;
            child.reaped = process::reap(Some(Pid::from_raw(pid)), 0)?.is_some();
        }
        Ok(())
    }

    fn start(&self, order: &Order, stoppable: bool) -> io::Result<i32> {
        let end = Instant::now() + milliseconds(order.life_ms);
        let parent = nix::unistd::getpid();
        // SAFETY: the child neither allocates nor takes a lock, so the parent's threads do not matter.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            process::exit(i32::from(live(order, parent, end).is_err()))
        };
        self.0.borrow_mut().insert(child.as_raw(), Child { stoppable, reaped: false });
        Ok(child.as_raw())
    }
}

pub fn thread(life: Duration) -> io::Result<()> {
    std::thread::Builder::new()
        .stack_size(THREAD_STACK_BYTES)
        .spawn(move || std::thread::sleep(life))
        .map(drop)
}

/// The whole life of a child.
fn live(order: &Order, parent: Pid, end: Instant) -> io::Result<()> {
    descriptors::close_stdio();
    signals::ignore(&signals::POLITE)?;
    if order.detach {
        setsid()?;
    } else if END_WITH_PARENT.load(Ordering::Relaxed) {
        // Where that is refused, it still ends by itself.
        let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
        if nix::unistd::getppid() != parent {
            return Ok(());
        }
    }
    process::tag(&order.tag)?;
    match order.work {
        Work::Sleep => {}
        Work::Spin => while Instant::now() < end {},
        Work::Touch => touch(order.bytes as usize, end)?,
    }
    std::thread::sleep(end.saturating_duration_since(Instant::now()));
    Ok(())
}

/// Makes `bytes` resident for the rest of the process. No two pages are alike, so none can be merged.
fn touch(bytes: usize, end: Instant) -> io::Result<()> {
    let pages = bytes.div_ceil(PAGE_BYTES);
    let length = pages.max(1).checked_mul(PAGE_BYTES).ok_or(Errno::ENOMEM)?;
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping, at an address of the kernel's choice, overlaps nothing.
    let memory = unsafe { libc::mmap(std::ptr::null_mut(), length, protection, flags, -1, 0) };
    if memory == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let owner = u64::from(std::process::id()) << 32;
    for page in (0..pages).take_while(|page| page % 256 != 0 || Instant::now() < end) {
        // SAFETY: the start of each page is aligned and lies within the mapping.
        unsafe {
            memory.byte_add(page * PAGE_BYTES).cast::<u64>().write_volatile(owner | page as u64)
        };
    }
    Ok(())
}
