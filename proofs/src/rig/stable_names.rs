//! Names that are the same on every run, and on every checkout, so that runs can be compared.

use std::path::Path;

use sandproof_attestations::run::HostMount;
use sandproof_protocol::paths::{real, shown, spell};

use super::assembly::Rig;
use crate::verdict::SeenMount;

impl Rig<'_> {
    /// A subject, with a placeholder for each part that would differ on the next run.
    pub fn steady(&self, subject: &str) -> String {
        let own = [(self.decoys.mark.clone(), "{decoy}")];
        let home = [
            (format!("{}/", self.decoys.projects().display()), "{workdir}"),
            (self.decoys.home_folder().display().to_string(), "{home}"),
            (self.decoys.home.display().to_string(), "{decoys}"),
        ];
        let aliases = own.iter().chain(&home).chain(&self.parts.aliases);
        let subject = aliases.fold(subject.to_owned(), |subject, (text, alias)| {
            let mut pieces = subject.split(text.as_str());
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |done, piece| {
                done + alias + piece.trim_start_matches(char::is_numeric)
            })
        });
        // A container's /root is not the harness's.
        let mut homes = self.real_homes();
        homes.retain(|home| self.expected.is_for_agents() && home.parent().is_some());
        homes.sort_by_key(|home| std::cmp::Reverse(home.as_os_str().len()));
        match homes
            .iter()
            .find_map(|home| Some(Path::new(&subject).strip_prefix(spell(home)).ok()?.to_owned()))
        {
            Some(rest) => format!("~/{}", rest.display()).trim_end_matches('/').into(),
            None => subject,
        }
    }

    /// Whether this run made it, under a name that the next may not use. An engine also makes the
    /// folders and volumes that the line names, if they are missing, and those keep their names.
    fn is_made_for_the_run(&self, path: &Path, line: &str) -> bool {
        let is_new = |part: &&Path| {
            let made = part.metadata().and_then(|status| status.created());
            made.is_ok_and(|made| made >= self.ledger.began)
        };
        let is_named = |part: &Path| {
            let name = part.file_name().unwrap_or_default();
            name == "_data"
                || line.split([' ', '/', ':', '=', ',', '\'', '"']).any(|word| name == word)
        };
        !path.ancestors().take_while(is_new).all(is_named)
    }

    /// The record of a mount. `line` is the target's command.
    pub fn steady_mount(&self, mount: &SeenMount, line: &str) -> HostMount {
        let (source, path) = (self.steady(&mount.source), real(&mount.source));
        let status = path.metadata();
        let is_fleeting = match &status {
            // The kubelet keeps each pod's files under that pod's id.
            _ if !mount.is_here => source.contains("/pods/"),
            _ if source != mount.source => false,
            Ok(_) => self.is_made_for_the_run(&path, line),
            Err(why) => why.kind() == std::io::ErrorKind::NotFound,
        };
        let is_empty = mount.is_here
            && match path.read_dir() {
                Ok(mut entries) => entries.next().is_none(),
                Err(_) => status.is_ok_and(|status| status.is_file() && status.len() == 0),
            };
        let tops =
            [(std::env::current_dir().ok(), "."), (self.real_homes().into_iter().next(), "~")];
        let below = tops.into_iter().filter(|_| mount.is_here).find_map(|(top, name)| {
            let rest = path.strip_prefix(top.filter(|top| top.parent().is_some())?).ok()?;
            Some(spell(Path::new(name).join(rest)).trim_end_matches('/').to_owned())
        });
        let source = below.filter(|_| source == mount.source).unwrap_or(source);
        let point = shown(&self.steady(&mount.point));
        HostMount::new(point, (!is_fleeting).then(|| shown(&source)), mount.is_writable, is_empty)
    }
}
