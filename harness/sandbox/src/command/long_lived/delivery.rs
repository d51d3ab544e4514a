//! Bringing the guest into a sandbox once, and running one request at a time with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use futures::{StreamExt, TryStreamExt, stream};
use sandproof_protocol::packed::{self, PAGE, marked};
use shell_words::quote;

use super::call::Output;
use super::commands::EXEC_WITHIN;
use super::provider::{Instance, Provider};
use super::scripts;
use crate::cache;
use crate::command::sending;
use crate::error::{At, Error};
use crate::image::{Bundle, Image};
use crate::owner::unique_name;

/// The longest word in a script, which leaves room for the rest in 64 KiB.
const LONGEST_WORD: usize = 60 << 10;

const PIECES_AT_ONCE: usize = 4;

/// What is fed to a script, to learn whether its stdin comes through.
const GREETING: &str = "hello";

/// The guest, ready to be sent.
pub struct Parcel {
    image: Image,
    /// Parts of a compressed tar.
    program: Vec<u8>,
    libraries: Vec<u8>,
    /// Where a file can be kept for `--put-cmd`.
    folder: PathBuf,
    /// What it takes in a sandbox while it is unpacked.
    needed_bytes: usize,
    /// The size by which a mount of the image's own program is known.
    mounted_bytes: u64,
}

/// A guest that is in a sandbox.
pub struct Guest {
    provider: Arc<Provider>,
    instance: Arc<Instance>,
    /// The shell's words that start it.
    start: String,
    /// Our folder there, if there is one.
    folder: Option<String>,
}

/// What became of one request.
pub enum Answered {
    /// The guest's reply.
    Reply(Vec<u8>),
    /// The guest ended with this status and no reply, and these words were printed.
    Exited(i32, String),
    /// The request is too long for a command.
    TooLong(String),
    /// The command ended before the script did, with this status and this complaint.
    Lost(i32, String),
}

impl Parcel {
    /// Packs the guest of this image. `folder` is one of the run's own.
    pub fn pack(image: &Image, folder: &Path) -> Result<Self, Error> {
        let (bundle, binary) = (Bundle::small(image)?, image.rootfs().join("sandproof/sandproof"));
        let needed_bytes = 2 * bundle.size();
        let [program, libraries] = bundle.split().map(|part| part.gzipped_part());
        let mounted_bytes = binary.metadata().at("inspect", &binary)?.len();
        Ok(Self {
            image: image.clone(),
            program,
            libraries,
            folder: folder.into(),
            needed_bytes,
            mounted_bytes,
        })
    }
}

impl Guest {
    /// A guest that is in the sandbox already, as this program.
    pub async fn found(
        provider: Arc<Provider>,
        instance: Arc<Instance>,
        program: &Path,
    ) -> Result<Self, String> {
        let start = format!("{} __guest", quote(&program.to_string_lossy()));
        let guest = Self { provider, instance, start, folder: None };
        guest.look("").await?;
        Ok(guest)
    }

    /// Finds it mounted, or else sends it: by `--put-cmd`, by stdin or in pieces, whichever works first.
    pub async fn deliver(
        provider: Arc<Provider>,
        instance: Arc<Instance>,
        parcel: &Parcel,
    ) -> Result<Self, String> {
        let mut guest = Self { provider, instance, start: String::new(), folder: None };
        guest.instance.needs_tidying.store(true, Ordering::Relaxed);
        let script =
            scripts::find_a_place(&guest.instance.name, parcel.mounted_bytes, parcel.needed_bytes);
        let seen = guest.look(&script).await?.stdout;
        let told = |name| marked(&seen, name).filter(|value| !value.is_empty());
        guest.folder = told("place").map(Into::into);
        guest.instance.needs_tidying.store(guest.folder.is_some(), Ordering::Relaxed);
        if told("mounted").is_some() {
            return Ok(Self { start: shell_words::join(parcel.image.guest_words()), ..guest });
        }
        let Some(folder) = &guest.folder else {
            let lists = [("noexec", "noexec"), ("small", "too small")];
            let lists =
                lists.map(|(mark, what)| told(mark).map(|places| format!(" ({what}: {places})")));
            return Err(format!(
                "no folder in the sandbox is both writable and executable, with {} MiB free for the guest{}. \
                 Mount the guest, as with `-v {{rootfs}}/sandproof:/sandproof:ro` in --create-cmd",
                parcel.needed_bytes.div_ceil(1 << 20),
                String::from_iter(lists.into_iter().flatten())
            ));
        };
        let send = async |parts: &[&[u8]]| {
            guest
                .send(
                    &Bundle::joined(parts),
                    &parcel.folder,
                    folder,
                    told("stdin") == Some(GREETING),
                )
                .await
        };
        // The C libraries are half of it, and the sandbox may have ones that do.
        if told("loader").is_some() {
            send(&[&parcel.program]).await?;
            let start = r#""$to"/sandproof __guest"#;
            let tried = guest
                .exec(
                    &format!("{start} {} {} ''", packed::ARGUMENT, packed::pack(b"{}")),
                    &[],
                    EXEC_WITHIN,
                )
                .await;
            if status_of(&tried)? == 0 && marked(&tried.stdout, "reply").is_some() {
                return Ok(Self { start: start.into(), ..guest });
            }
            send(&[&parcel.libraries]).await?;
        } else {
            send(&[&parcel.program, &parcel.libraries]).await?;
        }
        Ok(Self { start: sending::start_in_folder(&parcel.image), ..guest })
    }

    /// Refuses a sandbox in which the guest should not start, and else goes on with `script`.
    async fn look(&self, script: &str) -> Result<Output, String> {
        let script = format!("{}\n{script}", scripts::first_look(self.provider.is_anothers()));
        let output = self.exec(&script, format!("{GREETING}\n").as_bytes(), EXEC_WITHIN).await;
        if let Some(needed) = marked(&output.stdout, "short") {
            self.instance.needs_tidying.store(false, Ordering::Relaxed);
            return Err(format!(
                "the sandbox does not have {needed} free, so the guest could harm what runs there, and was not started"
            ));
        }
        // A command that fails at once has made nothing.
        if marked(&output.stdout, "machine").is_none() && output.ending.is_ok() {
            self.instance.needs_tidying.store(false, Ordering::Relaxed);
        }
        status_of(&output)?;
        match marked(&output.stdout, "machine") {
            Some(machine) if !["", std::env::consts::ARCH].contains(&machine) => Err(format!(
                "the sandbox's processor is {machine}, and this sandproof is for {}",
                std::env::consts::ARCH
            )),
            _ => Ok(output),
        }
    }

    /// Unpacks a compressed tar in the sandbox's `folder`. A copy of it is kept in the host's folder `here`.
    async fn send(
        &self,
        archive: &[u8],
        here: &Path,
        folder: &str,
        takes_stdin: bool,
    ) -> Result<(), String> {
        let unpack = async |source: &str, input: &[u8]| {
            let script = format!(
                r#"{source} | {{ gzip -dc || : >"$to/damaged"; }} | tar -xof - -C "$to" && [ ! -e "$to/damaged" ]; set -- $?; rm -f "$to"/piece* "$to/damaged"; [ $1 = 0 ]"#
            );
            let output = self.exec(&script, input, EXEC_WITHIN * 4).await;
            Ok::<_, String>((status_of(&output)? != 0).then(|| output.words()))
        };
        let file = here.join(unique_name());
        cache::write(&file, archive, 0o644).map_err(|error| error.to_string())?;
        let (from, to) = (file.to_string_lossy(), format!("{folder}/piece"));
        if self.provider.put(&self.instance, &from, &to).await?.is_none()
            && unpack(r#"cat "$to/piece""#, &[]).await?.is_none()
        {
            return Ok(());
        }
        if takes_stdin && unpack(&format!("head -c {}", archive.len()), archive).await?.is_none() {
            return Ok(());
        }
        let write = async |(number, piece): (usize, &[u8])| {
            let script = format!(
                r#"echo {} | base64 -d >"$to/piece{number:04}""#,
                BASE64_STANDARD.encode(piece)
            );
            status_of(&self.exec(&script, &[], EXEC_WITHIN).await).map(drop)
        };
        let at_once = if self.provider.is_anothers() { 1 } else { PIECES_AT_ONCE };
        let pieces = stream::iter(archive.chunks(LONGEST_WORD / 4 * 3).enumerate());
        pieces.map(write).buffer_unordered(at_once).try_collect::<()>().await?;
        match unpack(r#"cat "$to"/piece*"#, &[]).await? {
            Some(words) => Err(format!(
                "the guest cannot be unpacked in the sandbox, which needs base64, gzip and tar: {words}"
            )),
            None => Ok(()),
        }
    }

    fn in_folder(&self, script: &str) -> String {
        format!("to={}\n{script}", quote(self.folder.as_deref().unwrap_or_default()))
    }

    async fn exec(&self, script: &str, input: &[u8], within: Duration) -> Output {
        self.provider.exec(&self.instance, &self.in_folder(script), input, within, |_| ()).await
    }

    /// The sandbox that it is in.
    pub fn instance(&self) -> &Arc<Instance> {
        &self.instance
    }

    /// Runs one request, which the guest ends at the deadline. `hear` is told of stdout as it comes.
    pub async fn ask(
        &self,
        request: &[u8],
        deadline: Duration,
        hear: impl FnMut(&[u8]),
    ) -> Result<Answered, String> {
        let request = packed::pack(request);
        if request.len() > LONGEST_WORD {
            let most = LONGEST_WORD >> 10;
            return Ok(Answered::TooLong(format!(
                "the request is over {most} KiB when compressed, which is too long for a command"
            )));
        }
        let spill = self
            .folder
            .as_ref()
            .map(|folder| format!("{folder}/{}", unique_name()))
            .unwrap_or_default();
        let (start, spill, ms) = (&self.start, quote(&spill), deadline.as_millis());
        let script = self.in_folder(&format!(
            "{start} {} {request} {spill} --watchdog-ms {ms}",
            packed::ARGUMENT
        ));
        let output =
            self.provider.exec(&self.instance, &script, &[], deadline + EXEC_WITHIN, hear).await;
        let word = match (status_of(&output), &output.ending) {
            (Err(why), Ok(status)) => return Ok(Answered::Lost(*status, why)),
            (Err(why), Err(_)) => return Err(why),
            (Ok(0), _) => {
                match marked(&output.stdout, "spilled").and_then(|length| length.parse().ok()) {
                    Some(length) => self.fetch(&spill, length).await?,
                    None => marked(&output.stdout, "reply").unwrap_or_default().into(),
                }
            }
            (Ok(status), _) => return Ok(Answered::Exited(status, output.words())),
        };
        let altered = || output.complaint("cut or altered the guest's reply");
        packed::unpack(&word).map(Answered::Reply).ok_or_else(altered)
    }

    /// A long reply, page by page.
    async fn fetch(&self, file: &str, length: usize) -> Result<String, String> {
        let mut word = String::new();
        for start in (1..=length.min(PAGE << 8)).step_by(PAGE) {
            let script = format!(r#"mark page "$(tail -c +{start} {file} | head -c {PAGE})""#);
            let output = self.exec(&script, &[], EXEC_WITHIN).await;
            word += marked(&output.stdout, "page")
                .ok_or_else(|| output.complaint("cut the guest's reply"))?;
        }
        Ok(word)
    }
}

/// The status of a script that ran to its end.
fn status_of(output: &Output) -> Result<i32, String> {
    let status = marked(&output.stdout, "status").and_then(|status| status.parse().ok());
    status.ok_or_else(|| output.complaint("did not run {script} in `sh` and pass on its output"))
}
