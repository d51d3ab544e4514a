//! The `--jobs` flag, which `init`, `prove`, `calibrate` and `replay` share.

/// How many proofs, or weakenings, work at once.
#[derive(clap::Args)]
pub struct Jobs {
    /// How many proofs work at once; 1 runs them strictly in turn
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub jobs: u8,
}
