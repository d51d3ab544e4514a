//! The `sandproof` binary.

fn main() {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    if args.first().is_some_and(|first| first == "__guest") {
        sandproof_guest::main(&args[1..]);
    }
    if args.first().is_some_and(|first| first == "__jail") {
        sandproof_sandbox::jail_main(&args[1..]);
    }
}
