//! The sandbox image: this binary, its loader and its libraries, and nothing else.
//!
//! An image directory holds `image.tar` for engines and the same files unpacked in `rootfs/`.

pub(crate) mod archive;
mod bundle;
pub(crate) mod config;
pub(crate) mod fingerprint;
mod layer;
mod names;
mod opened;
mod program;
mod store;

pub use bundle::{Bundle, set_small_guest};
pub(crate) use names::{FOLDER, hex_of};
pub use opened::Image;
