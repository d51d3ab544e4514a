//! Rules about the repository as a whole.

mod checks;
mod imports;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Each package of ours, with what it depends on outside its tests.
fn dependencies() -> Vec<(String, BTreeSet<String>)> {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().to_owned();
    let entry = |package: &Value| {
        let all = package["dependencies"].as_array().unwrap().iter();
        (name(package), all.filter(|it| it["kind"] != "dev").map(name).collect())
    };
    metadata["packages"].as_array().unwrap().iter().map(entry).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn attestations_depends_on_no_crate_of_ours() {
    let packages = dependencies();
    let (_, used) = packages.iter().find(|(name, _)| name == "sandproof-attestations").unwrap();
    assert_eq!(used.iter().find(|name| name.starts_with("sandproof")), None);
}

#[test]
fn javascript_is_reached_only_from_the_entry() {
    let packages = dependencies();
    let users = |used: &str| -> Vec<_> {
        packages.iter().filter(|(_, all)| all.contains(used)).map(|(name, _)| name).collect()
    };
    assert_eq!(users("rquickjs"), ["sandproof-guest"]);
    assert_eq!(users("sandproof-guest"), ["sandproof"]);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut callers = files_under(&source);
    callers.retain(|path| fs::read_to_string(path).unwrap().contains("sandproof_guest"));
    assert_eq!(callers, [source.join("main.rs")]);
}

fn sources_under(folder: &str) -> Vec<PathBuf> {
    let mut files = files_under(&repository().join(folder));
    files.retain(|path| path.extension().is_some_and(|it| it == "rs"));
    files
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut crates = vec!["attestations".to_owned(), "proofs".into(), "adversarial-plugins".into()];
    let harness = fs::read_dir(repository().join("harness")).unwrap();
    crates.extend(harness.map(|it| format!("harness/{}", it.unwrap().file_name().display())));
    let circles = crates.iter().flat_map(|name| {
        let source = format!("{name}/src");
        imports::in_circles(imports::of_crate(&repository().join(&source), &sources_under(&source)))
    });
    let circles: Vec<_> = circles.collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn each_room_of_the_proofs_uses_only_those_before_it() {
    let rooms = "masking peek words verdict witness probe outside decoys agents rig weakening checks targets run calibration advice lib";
    let rooms = Vec::from_iter(rooms.split(' '));
    let source = repository().join("proofs/src");
    let room = |file: &Path| {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_string_lossy();
        *rooms.iter().find(|room| **room == top.trim_end_matches(".rs")).unwrap()
    };
    let rank = |file: &Path| rooms.iter().position(|other| *other == room(file));
    for (file, used) in imports::of_crate(&source, &sources_under("proofs/src")) {
        for other in used {
            // A proof cannot ask what kind of target it has, and a target knows no proof.
            let is_target_to_proof = (room(&file), room(&other)) == ("targets", "checks");
            assert!(rank(&other) <= rank(&file) && !is_target_to_proof, "{file:?} uses {other:?}");
        }
    }
}

#[test]
fn no_proof_knows_a_target_or_the_host_s_proc_or_has_a_constant_control() {
    for file in sources_under("proofs/src/checks") {
        assert_eq!(checks::breaches(&fs::read_to_string(&file).unwrap()), [""; 0], "{file:?}");
    }
}

#[test]
fn docker_is_called_from_one_room() {
    let packages = dependencies();
    let users = packages.iter().filter(|(_, all)| all.contains("bollard")).map(|(name, _)| name);
    assert_eq!(Vec::from_iter(users), ["sandproof-sandbox"]);
    let mut callers = sources_under("harness/sandbox/src");
    callers.retain(|path| fs::read_to_string(path).unwrap().contains("bollard::"));
    assert!(callers.iter().all(|path| path.parent().unwrap().ends_with("docker")), "{callers:?}");
}

#[test]
fn kubernetes_is_called_from_one_file() {
    let mut callers = [sources_under("harness"), sources_under("proofs")].concat();
    callers.retain(|path| fs::read_to_string(path).unwrap().contains(concat!("kube", "::")));
    assert_eq!(callers, [repository().join("harness/kubernetes/src/api.rs")]);
}

#[test]
fn the_catalogue_page_is_what_the_code_writes() {
    let page = fs::read_to_string(repository().join("docs/catalogue.md")).unwrap();
    let is_current = page == sandproof_proofs::catalogue_page();
    assert!(is_current, "run `sandproof list --markdown > docs/catalogue.md`");
}

#[test]
fn links_in_the_manual_lead_to_files() {
    let pages = files_under(&repository().join("docs")).into_iter();
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages
        .chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|it| repository().join(it)))
    {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(page.parent().unwrap().join(link).exists(), "{}: {link}", page.display());
        }
    }
}
