//! Fitting a cure to the manager and the kind of unit that a `systemd-run` line uses.

/// The settings in our cures that a scope takes. Each other needs a service.
const OF_A_SCOPE: [&str; 5] = ["TasksMax", "MemoryMax", "MemorySwapMax", "CPUQuota", "Delegate"];

/// Those of its options whose value may be the next word.
const WITH_A_VALUE: [&str; 12] = [
    "-p",
    "--property",
    "-u",
    "--unit",
    "-E",
    "--setenv",
    "--uid",
    "--gid",
    "--slice",
    "--description",
    "--nice",
    "--working-directory",
];

/// The options that a line gives to `systemd-run` itself, without their values.
fn own_options(line: &str) -> Vec<String> {
    let words = shell_words::split(line).unwrap_or_default();
    let Some(start) = words.iter().position(|word| word.ends_with("systemd-run")) else {
        let script = words.iter().find(|word| *word != line && word.contains("systemd-run "));
        return script.map(|script| own_options(script)).unwrap_or_default();
    };
    let (mut rest, mut options) = (words.into_iter().skip(start + 1), Vec::new());
    while let Some(option) = rest.next().filter(|word| word.starts_with('-') && word != "--") {
        if WITH_A_VALUE.contains(&&*option) {
            rest.next();
        }
        options.push(option);
    }
    options
}

fn needs_a_service(cure: &str) -> bool {
    let mut settings = cure.split("-p ").skip(1);
    settings.any(|setting| !OF_A_SCOPE.iter().any(|name| setting.starts_with(name)))
}

pub(super) fn fit_to_unit(mut cure: String, line: &str, is_root: bool) -> String {
    let options = own_options(line);
    let has = |wanted: &str| options.iter().any(|option| option == wanted);
    // Only root may ask the system's manager for a scope.
    if !is_root {
        cure = cure.replace("systemd-run --scope", "systemd-run --user --scope");
    }
    if has("--user") {
        cure = cure.replace("systemctl kill", "systemctl --user kill");
    }
    if has("--scope") {
        // A name with no ending is a service's.
        cure = cure.replace("-s KILL {name}", "-s KILL {name}.scope");
        if needs_a_service(&cure) {
            cure += " That takes a service: write `--pipe --wait` in place of `--scope`.";
        }
    }
    cure
}

#[test]
fn a_cure_names_the_manager_and_the_unit_of_its_line() {
    let kill = "systemctl kill -s KILL {name}";
    for (line, cure, fitted) in [
        ("systemd-run -p 'A=b c' --user x", kill, "systemctl --user kill -s KILL {name}"),
        ("systemd-run --wait docker run --user 1 x", kill, kill),
        ("sh -c 'exec systemd-run --scope x'", kill, "systemctl kill -s KILL {name}.scope"),
        ("systemd-run --scope x", "Add `-p TasksMax=1`.", "Add `-p TasksMax=1`."),
        ("systemd-run x", "Add `-p User=nobody`.", "Add `-p User=nobody`."),
        ("bwrap x", "systemd-run --scope", "systemd-run --scope"),
    ] {
        assert_eq!(fit_to_unit(cure.into(), line, true), fitted, "{line}");
    }
    let in_a_scope = fit_to_unit("Add `-p User=nobody`.".into(), "systemd-run --scope x", true);
    assert!(in_a_scope.ends_with("in place of `--scope`."), "{in_a_scope}");
    assert!(fit_to_unit("systemd-run --scope".into(), "bwrap x", false).contains("--user"));
}
