//! A file so small that it fits one sector, and is therefore overwritten whole or not at all.
//!
//! ```text
//! checksum u32 | format version u32 | body
//! ```

use std::io;

use crate::OpenError;
use crate::disk::Io;
use crate::folder::{Folder, Name};
use crate::frame::{FORMAT_VERSION, u32_at};

/// The body, or `None` if the file is missing or damaged.
pub fn read<const BYTES: usize>(folder: &Folder, name: Name) -> Result<Option<[u8; BYTES]>, OpenError> {
    let mut bytes = vec![0; 8 + BYTES];
    match folder.open(name, Io::MayBlock).and_then(|file| file.read_at(&mut bytes, 0, Io::MayBlock)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => Ok(None),
        Err(error) => Err(error.into()),
        Ok(()) if crc32fast::hash(&bytes[4..]) != u32_at(&bytes, 0) => Ok(None),
        Ok(()) => match u32_at(&bytes, 4) {
            FORMAT_VERSION => Ok(bytes.last_chunk().copied()),
            version => Err(OpenError::Version { file: folder.path(name), version }),
        },
    }
}

pub fn encode(body: &[u8]) -> Vec<u8> {
    let checked = [&FORMAT_VERSION.to_be_bytes(), body].concat();
    [&crc32fast::hash(&checked).to_be_bytes()[..], &checked].concat()
}
