//! Sending the guest into a sandbox on its stdin, ahead of the request.

use std::io;
use std::sync::OnceLock;

use miniz_oxide::inflate::decompress_to_vec;

use crate::image::Image;
use crate::launch::PATH;

/// Finds a place that takes a program, and unpacks the guest there. The guest removes its folder once it is loaded.
const SCRIPT: &str = r#"for top in /tmp /var/tmp /dev/shm "$HOME" .; do
  to=$top/.NAME; mkdir "$to" 2>&- || continue
  if echo >"$to/try" && chmod +x "$to/try" && "$to/try" 2>&- && head -c BYTES | tar -xf - -C "$to"; then
    exec GUEST --sent "$to" "$@"
  fi
  rm -r "$to"
done
echo "no place takes the guest: each is read-only, noexec or too small. Mount {rootfs}/sandproof on /sandproof, and end the line with {guest}" >&2
exit 1"#;

static SMALL_GUEST: OnceLock<&[u8]> = OnceLock::new();

/// Gives the deflated program that is sent into sandboxes in the whole binary's place, unless it is empty.
pub fn set_small_guest(deflated: &'static [u8]) {
    SMALL_GUEST.get_or_init(|| deflated);
}

/// The guest and its libraries, as a tar.
pub(super) fn archive(image: &Image) -> io::Result<Vec<u8>> {
    let small = SMALL_GUEST.get().and_then(|deflated| decompress_to_vec(deflated).ok());
    let mut small = small.filter(|program| !program.is_empty());
    let mut tar = tar::Builder::new(Vec::new());
    for entry in image.rootfs().join(PATH.trim_start_matches('/')).read_dir()? {
        let entry = entry?;
        let bytes = match small.take_if(|_| entry.file_name() == "sandproof") {
            Some(program) => program,
            None => std::fs::read(entry.path())?,
        };
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(1);
        tar.append_data(&mut header, entry.file_name(), &bytes[..])?;
    }
    tar.into_inner()
}

/// The shell's words that start a guest which was unpacked in `$to`.
pub(super) fn start_in_folder(image: &Image) -> String {
    let moved = |word: String| {
        word.strip_prefix(PATH).map_or(word.clone(), |rest| format!("\"$to\"{rest}"))
    };
    Vec::from_iter(image.guest_words().into_iter().map(moved)).join(" ")
}

/// The command that takes so many bytes of it, and starts the guest of the sandbox of this name.
pub(super) fn words(image: &Image, name: &str, bytes: usize) -> Vec<String> {
    let guest = start_in_folder(image);
    let script =
        SCRIPT.replace("NAME", name).replace("BYTES", &bytes.to_string()).replace("GUEST", &guest);
    ["sh", "-c", &script, "sh"].map(String::from).into()
}
