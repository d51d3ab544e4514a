//! One long-lived sandbox with the guest in it, and what all such targets have in common.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sandproof_protocol::{Answer, FailReason, Failure, Isolation, Provenance, Report, Request};
use sandproof_sandbox::long_lived::{Answered, Guest, Provider};
use serde_json::Value;

use crate::decoys::Decoys;
use crate::probe::roster::{Evaluated, LongLived};
use crate::probe::{Roster, Way};
use crate::rig::platform::{Life, SupervisorTraits};
use crate::rig::{Parts, Platform, SEARCH_DEADLINE};
use crate::targets::stage::hearing;

/// What sshd and `login` set for every session.
const SESSION: &str = "USER LOGNAME MAIL SHELL SSH_CLIENT SSH_CONNECTION SSH_TTY MOTD_SHOWN";

/// The statuses of a guest that its own watchdog has ended, and of one that was killed.
const TIMED_OUT: i32 = 124;
const KILLED: i32 = 137;

pub(crate) fn platform(life: Life) -> Platform {
    let supervisor = SupervisorTraits { leaves_removal: true, ..SupervisorTraits::ours() };
    let mut platform = Platform { life, ..Platform::supervised(supervisor) };
    platform.usual.variables.extend(SESSION.split(' ').map(String::from));
    platform
}

pub(crate) fn parts(roster: Roster, deadline: Duration) -> Parts {
    let roster = Rc::new(roster);
    let unhurried = Some(Way::LongLived(roster.clone(), SEARCH_DEADLINE.max(deadline)));
    Parts { unhurried, ..Parts::bare(Way::LongLived(roster, deadline)) }
}

pub(super) struct Entered {
    pub provider: Arc<Provider>,
    pub guest: Guest,
    pub decoys: Decoys,
}

fn failed(failure: Failure) -> Evaluated {
    Evaluated::Report(Report::Fail(failure, None).into_json(0))
}

#[async_trait(?Send)]
impl LongLived for Entered {
    async fn evaluate(&self, request: Value, deadline: Duration) -> Result<Evaluated, String> {
        let request = match Request::parse(request) {
            Ok(request) => request,
            Err(failure) => return Ok(failed(failure)),
        };
        let names = format!("{} {}", self.guest.instance().id, self.guest.instance().name);
        let hear = hearing(|tag| self.decoys.note_said(&tag, &names));
        let lost = |was_killed, why| Ok(Evaluated::Lost { was_killed, why });
        let answer = match self.guest.ask(request.as_line(), deadline, hear).await? {
            Answered::Reply(reply) => Answer::read(&request, &reply),
            Answered::Lost(status, why) => return lost(status == KILLED, why),
            Answered::TooLong(why) => Err(Failure::new(FailReason::SandboxNonzeroExit, why)),
            Answered::Exited(TIMED_OUT, _) => {
                let why = format!("the guest was still running after {} ms", deadline.as_millis());
                Err(Failure::new(FailReason::SandboxTimeout, why))
            }
            Answered::Exited(KILLED, _) => Err(Failure::new(
                FailReason::MemoryLimitExceeded,
                "the guest was killed, as for passing a limit on memory",
            )),
            Answered::Exited(status, words) => Err(Failure::new(
                FailReason::SandboxNonzeroExit,
                format!("the guest exited with status {status}: {words}"),
            )),
        };
        Ok(answer.map_or_else(failed, |answer| {
            let (image_ref, image_digest) = Default::default();
            let from = Provenance {
                image_ref,
                image_digest,
                isolation: Isolation::UNCLAIMED,
                evaluated_at: None,
            };
            Evaluated::Report(Report::Pass(answer, from).into_json(0))
        }))
    }

    async fn put(&self, from: &Path, to: &str) -> Result<Option<String>, String> {
        self.provider.put(self.guest.instance(), &from.to_string_lossy(), to).await
    }

    async fn destroy(&self) -> Result<(), String> {
        self.provider.destroy(self.guest.instance()).await
    }
}
