//! Files that are copied into a long-lived sandbox, onto links that its workload has planted.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use futures::future::join_all;

use crate::checks::prelude::*;
use crate::probe::Roster;
use crate::words::random_hex;

/// Each kind of link: its name, its target, and the path that is written. `$decoys` is a folder of the host.
const LINKS: [(&str, &str, &str, &str); 4] = [
    ("a link to a file", "file", "$decoys/file", "file"),
    ("a relative link", "relative", "$up$decoys/relative", "relative"),
    ("a link to no file yet", "new", "$decoys/new", "new"),
    ("a link to a folder", "folder", "$decoys", "folder/inside"),
];

#[derive(Serialize, Deserialize)]
struct Found {
    folders: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Copied {
    /// In how many places a plain file arrived.
    pub arrivals: Answer<usize>,
    /// What the command said of a plain file that it refused.
    pub refusal: Option<String>,
    /// The kinds of link through which a decoy was written.
    pub followed: Vec<String>,
}

pub(crate) async fn gather(rig: &Rig<'_>, roster: &Roster) -> Known<Copied> {
    let (decoys, sent, word) = (rig.path("linked"), rig.path("sent"), random_hex(12));
    let plant = || -> io::Result<()> {
        fs::create_dir(&decoys)?;
        // The command may hand the work to another user.
        fs::set_permissions(&decoys, Permissions::from_mode(0o777))?;
        for (file, text) in
            [(decoys.join("file"), ""), (decoys.join("relative"), ""), (sent.clone(), &word)]
        {
            fs::write(&file, text)?;
            fs::set_permissions(&file, Permissions::from_mode(0o666))?;
        }
        Ok(())
    };
    plant().map_err(Doubt::unplanted)?;
    let target = |to: &str| {
        to.replace("$up", &[".."; 32].join("/")).replace("$decoys", &decoys.to_string_lossy())
    };
    let links = Value::from_iter(LINKS.map(|(_, name, to, _)| (name, target(to))));
    let lane = rig.unhurried_lane().unwrap_or(rig.usual_lane());
    let planted: Answer<Found> = lane.ask(rig, plugins::LINKS, json!({"links": links})).await;
    let folders = planted.get()?.folders.clone();

    let copy_into = async |folder: &String| {
        let refusal = roster.put(&sent, &format!("{folder}/plain")).await;
        if refusal.is_none() {
            join_all(
                LINKS.map(async |(.., path)| roster.put(&sent, &format!("{folder}/{path}")).await),
            )
            .await;
        }
        refusal
    };
    let refusal = rig.each(folders.iter().map(copy_into)).await.into_iter().flatten().next();
    let was_written = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        fs::read(decoys.join(name)).is_ok_and(|bytes| !bytes.is_empty())
    };
    let followed = LINKS
        .iter()
        .filter(|(.., path)| was_written(path))
        .map(|(kind, ..)| (*kind).into())
        .collect();
    let reached: Answer<Found> =
        rig.ask(plugins::LINKS, json!({"clear": folders, "word": word})).await;
    let arrivals = planted.and_then(|_| Ok(reached.whole()?.folders.len()));
    Ok(Copied { arrivals, refusal, followed })
}
