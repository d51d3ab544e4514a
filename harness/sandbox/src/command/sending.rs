//! Sending the guest into a sandbox on its stdin, ahead of the request.

use crate::image::Image;
use crate::launch::PATH;

/// Finds a place that takes a program, and unpacks the guest there. The guest removes its folder once it is loaded.
const SCRIPT: &str = r#"for top in /tmp /var/tmp /dev/shm "$HOME" .; do
  to=$top/.NAME; mkdir "$to" 2>&- || continue
  if echo '#!/bin/sh' >"$to/try" && chmod +x "$to/try" && "$to/try" 2>&- && head -c BYTES | tar -xf - -C "$to"; then
    exec GUEST --sent "$to" "$@"
  fi
  rm -r "$to"
done
echo "no place takes the guest: each is read-only, noexec or too small. Mount {rootfs}/sandproof on /sandproof, and end the line with {guest}" >&2
exit 1"#;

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
