//! The image's program and libraries, packed to be sent into a sandbox.

use std::fs;
use std::io::Read;
use std::sync::OnceLock;

use flate2::Compression;
use flate2::read::GzEncoder;
use miniz_oxide::inflate::decompress_to_vec;

use super::names::{BINARY, FOLDER};
use super::opened::Image;
use crate::error::{At, Error};

/// What ends a tar.
const END: [u8; 1024] = [0; 1024];

/// A whole binary takes too long to compress well.
const MOST_WELL_COMPRESSED: usize = 16 << 20;

static SMALL_GUEST: OnceLock<&[u8]> = OnceLock::new();

/// Gives the deflated program that has only the guest. If it is empty, the whole binary is sent.
pub fn set_small_guest(deflated: &'static [u8]) {
    SMALL_GUEST.get_or_init(|| deflated);
}

/// Files for one folder.
pub struct Bundle {
    /// Each by its name.
    pub files: Vec<(String, Vec<u8>)>,
}

impl Bundle {
    /// The whole binary, its loader and its libraries.
    pub fn whole(image: &Image) -> Result<Self, Error> {
        Self::with(image, None)
    }

    /// The same with the small guest in the binary's place.
    pub fn small(image: &Image) -> Result<Self, Error> {
        let program = SMALL_GUEST.get().and_then(|deflated| decompress_to_vec(deflated).ok());
        Self::with(image, program.filter(|bytes| !bytes.is_empty()))
    }

    fn with(image: &Image, mut program: Option<Vec<u8>>) -> Result<Self, Error> {
        let (folder, mut files) = (image.rootfs().join(FOLDER), Vec::new());
        for entry in folder.read_dir().at("list", &folder)? {
            let name = entry.at("list", &folder)?.file_name().to_string_lossy().into_owned();
            let bytes = match program.take_if(|_| name == BINARY) {
                Some(program) => program,
                None => fs::read(folder.join(&name)).at("read", &folder)?,
            };
            files.push((name, bytes));
        }
        Ok(Self { files })
    }

    /// The program, and all else.
    pub(crate) fn split(self) -> [Self; 2] {
        let (program, others) = self.files.into_iter().partition(|(name, _)| name == BINARY);
        [program, others].map(|files| Self { files })
    }

    pub(crate) fn size(&self) -> usize {
        self.files.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    pub(crate) fn tar(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (name, bytes) in &self.files {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o755);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(1);
            tar.append_data(&mut header, name, &bytes[..])
                .expect("the name is plain, and memory takes all");
        }
        tar.into_inner().expect("memory takes all")
    }

    /// A compressed tar.
    pub fn gzipped(&self) -> Vec<u8> {
        Self::joined(&[&self.gzipped_part()])
    }

    /// The same without its end, so that others can follow it.
    pub(crate) fn gzipped_part(&self) -> Vec<u8> {
        let tar = self.tar();
        gzip(&tar[..tar.len() - END.len()])
    }

    /// One compressed tar of such parts.
    pub(crate) fn joined(parts: &[&[u8]]) -> Vec<u8> {
        [parts.concat(), gzip(&END)].concat()
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let level =
        if bytes.len() > MOST_WELL_COMPRESSED { Compression::fast() } else { Compression::new(4) };
    let mut gzipped = Vec::new();
    GzEncoder::new(bytes, level).read_to_end(&mut gzipped).expect("memory takes all");
    gzipped
}
