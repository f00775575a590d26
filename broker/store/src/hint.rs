//! The hint file: lower bounds of how far the log is durable and committed.
//!
//! It is what tells a torn tail, which is cut, from damage, which is reported. It is overwritten in place, within one
//! sector, and a stale value is still true, so no send waits for it.
//!
//! ```text
//! checksum u32 | format version u32 | durable u64 | committed u64
//! ```

use std::io;
use std::sync::Arc;

use crate::disk::File;
use crate::folder::{Folder, Name};
use crate::frame::u64_at;
use crate::offset::COUNT_MAX;
use crate::{OpenError, sector_file};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hint {
    pub durable: u64,
    pub committed: u64,
}

impl Hint {
    /// `None` if the file is missing or damaged.
    pub fn read(folder: &Folder) -> Result<Option<Self>, OpenError> {
        let body = sector_file::read::<16>(folder, Name::Hint)?;
        let hint = body.map(|body| Self { durable: u64_at(&body, 0), committed: u64_at(&body, 8) });
        Ok(hint.filter(|hint| hint.durable.max(hint.committed) <= COUNT_MAX))
    }

    /// Below this position nothing can be lost to a crash, or cut for a new leader.
    pub fn settled(self) -> u64 {
        self.durable.min(self.committed)
    }

    fn encode(self) -> Vec<u8> {
        sector_file::encode([self.durable, self.committed].map(u64::to_be_bytes).as_flattened())
    }
}

pub struct HintFile {
    file: Arc<dyn File>,
    /// What is known to be on disk.
    saved: Option<Hint>,
}

impl HintFile {
    pub fn open(folder: &Folder) -> io::Result<Self> {
        Ok(Self { file: folder.create(Name::Hint)?, saved: None })
    }

    /// Writes the hint, for the system to save when it likes.
    pub fn write(&mut self, hint: Hint) -> io::Result<()> {
        self.saved = None;
        self.file.write_at(&hint.encode(), 0)
    }

    /// Writes the hint durably.
    pub fn save(&mut self, hint: Hint) -> io::Result<()> {
        if self.saved != Some(hint) {
            self.write(hint)?;
            self.file.sync()?;
            self.saved = Some(hint);
        }
        Ok(())
    }
}
