//! What the sandbox's `sh` is told. It may use only what BusyBox has, and leaves no orphan.

use sandproof_protocol::packed::SHELL_FUNCTION;

/// The folders that may take the guest: the usual ones, and then the top of any mount.
const TOPS: &str = r#"for top in /var/tmp /tmp "$HOME" "$PWD" /dev/shm $(cut -d' ' -f2 /proc/mounts 2>&- | grep -Ev '^/(proc|sys|dev)(/|$)')"#;

/// Ends the script if one of its cgroups has less free than the guest needs. Cached files count as free.
const HAS_ROOM: &str = r#"for line in $(cat /proc/self/cgroup 2>&-); do
  line=${line#*:}; path=${line#*:}
  case ${line%%:*} in ''|*memory*|*pids*) ;; *) continue ;; esac
  while :; do
    at=/sys/fs/cgroup/${line%%:*}$path most= used=0
    { read most <"$at/memory.max" || read most <"$at/memory.limit_in_bytes"
      while read name bytes; do case $name in anon|total_rss|shmem) used=$((used + bytes)) ;; esac; done <"$at/memory.stat"
      [ "$most" -lt $((used + (FREE_MIB << 20))) ] && mark short "FREE_MIB MiB of memory" && exit
      read most <"$at/pids.max" && read used <"$at/pids.current" && [ "$most" -lt $((used + 8)) ] && mark short "8 tasks" && exit
    } 2>&-
    [ -n "$path" ] || break
    path=${path%/*}
  done
done"#;

/// Says whether the guest is mounted, whether glibc is there, whether stdin comes through, and which folder it has made.
const FIND_A_PLACE: &str = r#"is_mounted=; [ "$({ wc -c </sandproof/sandproof; } 2>&-)" -eq MOUNTED_BYTES ] 2>&- && is_mounted=yes
mark mounted "$is_mounted"
for loader in /lib*/ld-linux*; do [ ! -x "$loader" ] || mark loader yes; done
word=; read -t 3 word 2>&-; [ $? != 2 ] || word=$(timeout 3 head -n 1 2>&-); mark stdin "$word"
place= noexec= small=
TOPS; do
  to=${top%/}/.NAME; mkdir "$to" 2>&- || continue
  set -- $(df -Pk "$to" 2>&- | tail -n 1)
  if [ -n "$is_mounted" ]; then place=$to; break
  elif ! { echo '#!/bin/sh' >"$to/try" && chmod +x "$to/try" && "$to/try"; } 2>&-; then noexec="$noexec $top"
  elif [ "${4:-NEEDED_KIB}" -lt NEEDED_KIB ] 2>&-; then small="$small $top"
  else place=$to; break; fi
  rm -r "$to"
done
mark noexec "$(printf '%s\n' $noexec | sort -u | xargs)"; mark small "$(printf '%s\n' $small | sort -u | xargs)"; mark place "$place""#;

/// A script that ends by telling the status of `body`, also under `sh -eu`.
pub(super) fn telling_status(body: &str) -> String {
    format!("set +eu; {SHELL_FUNCTION}\n{body}\nmark status $?")
}

/// The first look at a sandbox. In one that is another's, it begins with the room that is left there.
pub(super) fn first_look(is_anothers: bool) -> String {
    let room = if is_anothers { HAS_ROOM.replace("FREE_MIB", "32") } else { String::new() };
    format!("{room}\nmark machine \"$(uname -m)\"")
}

pub(super) fn find_a_place(name: &str, mounted_bytes: u64, needed_bytes: usize) -> String {
    FIND_A_PLACE
        .replace("TOPS", TOPS)
        .replace("NAME", name)
        .replace("MOUNTED_BYTES", &mounted_bytes.to_string())
        .replace("NEEDED_KIB", &(needed_bytes >> 10).to_string())
}

/// Removes the folder of this name, wherever it was made.
pub(super) fn tidy(name: &str) -> String {
    format!(
        "left=0; {TOPS}; do [ ! -d \"$top/.{name}\" ] || rm -rf \"$top/.{name}\" || left=1; done; [ $left = 0 ]"
    )
}
