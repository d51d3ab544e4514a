//! What a file under `proofs/src/checks` may not contain.

use regex::bytes::RegexBuilder;

/// What each pattern stands for. A path that is the sandbox's is compared with `Path::new` or `under`.
const RULES: [(&str, &str); 5] = [
    ("a kind of target", r"TargetKind|\btargets::"),
    ("Kubernetes", r"(?i)kube|k8s|\bpods?\b|\bcluster"),
    ("posted source", r"(?i)posted|takes_source|\bposter\b"),
    (
        "/proc of the host",
        r#"procfs|(fs::\w+|File::open|\.read_dir)\(\s*&?(format!\(\s*)?"/(proc|sys)\b|"/proc/(\{|self\b|\d)"#,
    ),
    (
        "a constant as a control",
        r#"\.control\(\s*\w+,\s*(true|false|\d+|"[^"]*"|[A-Z_]+)\s*,|\.control_known\(\s*\w+,\s*&(Known::)?Ok\("#,
    ),
];

/// The rules that a source file breaks, its tests aside.
pub fn breaches(source: &str) -> Vec<&'static str> {
    let code = source.split("\n#[cfg(test)]\nmod tests").next().unwrap();
    let code = code.split("\n#[test]\n").next().unwrap();
    let broken = RULES.into_iter().filter(|(_, pattern)| {
        RegexBuilder::new(pattern).unicode(false).build().unwrap().is_match(code.as_bytes())
    });
    broken.map(|(what, _)| what).collect()
}

#[test]
fn each_rule_can_fail() {
    for (code, breach) in [
        ("if kind == TargetKind::Executor {", "a kind of target"),
        ("let pod = expected.pod();", "Kubernetes"),
        ("// The kubelet mounts this.", "Kubernetes"),
        ("if rig.client.takes_source() {", "posted source"),
        (r#"fs::read_to_string("/proc/meminfo")"#, "/proc of the host"),
        (r#"let file = format!("/proc/{pid}/status");"#, "/proc of the host"),
        ("verdict.control(\n    LOOKUP,\n    true,\n    [true],\n);", "a constant as a control"),
        ("verdict.control(SEARCHED, MOST, 1..);", "a constant as a control"),
        ("verdict.control_known(LOOKED, &Known::Ok(()));", "a constant as a control"),
    ] {
        assert_eq!(breaches(code), [breach], "{code}");
    }
    assert_eq!(breaches("verdict.control(LOOKUP, found.lookup_works, [true]);"), [""; 0]);
}
