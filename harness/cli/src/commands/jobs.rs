//! The `--jobs` flag, which `init`, `prove`, `calibrate` and `replay` share.

/// How many proofs, or weakenings, work at once.
#[derive(clap::Args)]
pub struct Jobs {
    /// How many proofs work at once; 1 runs them strictly in turn
    #[arg(long, value_name = "N", default_value_t = usual(), value_parser = clap::value_parser!(u8).range(1..=32))]
    pub jobs: u8,
}

/// On one core, four at once only make each other miss their limits.
fn usual() -> u8 {
    if std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) { 2 } else { 4 }
}
