//! The id file: which store this is, and whether it still has all that it ever said it held.
//!
//! It is overwritten in place, within one sector, and always before the evidence of a loss is cleared away.
//!
//! ```text
//! checksum u32 | format version u32 | volume u64 | life u64 | risk u8, whose top bit says that it is restoring | boot id u128
//! ```

use std::io;

use gantry_protocol::roster::StoreId;

use crate::folder::{Folder, Name};
use crate::frame::u64_at;
use crate::recover::Findings;
use crate::{Fault, Flush, OpenError, sector_file};

const BODY_BYTES: usize = 33;
const RESTORING: u8 = 0x80;

/// What the next start has to fear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Risk {
    None,
    /// Records count as held that only the page cache of this boot has.
    Unsynced(u128),
    Certain,
}

pub struct Identity {
    pub id: StoreId,
    pub is_restoring: bool,
    risk: Risk,
    rng: fastrand::Rng,
}

impl Identity {
    /// Reads the file. Without one, this is a new store.
    pub fn read(folder: &Folder, mut rng: fastrand::Rng) -> Result<Self, OpenError> {
        let Some(body) = sector_file::read::<BODY_BYTES>(folder, Name::Id)? else {
            let id = StoreId { volume: rng.u64(..), life: rng.u64(..) };
            return Ok(Self { id, is_restoring: false, risk: Risk::None, rng });
        };
        let risk = match body[16] & !RESTORING {
            0 => Risk::None,
            1 => Risk::Unsynced(u128::from_be_bytes(*body.last_chunk().expect("the body ends in a boot id"))),
            _ => Risk::Certain,
        };
        let id = StoreId { volume: u64_at(&body, 0), life: u64_at(&body, 8) };
        Ok(Self { id, is_restoring: body[16] & RESTORING != 0, risk, rng })
    }

    /// Draws again whatever a start's findings put in doubt.
    pub fn judge_start(&mut self, folder: &Folder, found: &Findings) -> io::Result<()> {
        let is_at_risk = match self.risk {
            Risk::None => false,
            // A killed process leaves a last record that is short. Any other tear means that the disk dropped pages.
            Risk::Unsynced(boot) => {
                folder.disk.boot_id() != Some(boot) || found.torn.is_some_and(|fault| fault != Fault::Short)
            }
            Risk::Certain => true,
        };
        if !found.has_segments && found.hint.is_none_or(|hint| hint.durable > 0) {
            self.id.volume = self.draw(self.id.volume);
        } else if !is_at_risk && !found.is_damaged && found.hint.is_some_and(|hint| hint.committed <= found.end) {
            return Ok(());
        }
        self.risk = Risk::None;
        self.renew(folder)
    }

    /// Starts a new life, durably.
    pub fn renew(&mut self, folder: &Folder) -> io::Result<()> {
        self.id.life = self.draw(self.id.life);
        self.save(folder)
    }

    /// Adds to the old number, so that a store which is given the same seed again does not repeat itself.
    fn draw(&mut self, old: u64) -> u64 {
        old.wrapping_add(self.rng.u64(1..))
    }

    /// Notes that all which is held is durable, and that the store goes on under `flush`.
    pub fn note_running(&mut self, folder: &Folder, flush: Flush) -> io::Result<()> {
        self.risk = match flush {
            Flush::Sync => Risk::None,
            Flush::Async(_) => folder.disk.boot_id().map_or(Risk::Certain, Risk::Unsynced),
        };
        self.save(folder)
    }

    /// Notes that all which is held is durable, and that no more will come.
    pub fn note_closed(&mut self, folder: &Folder) -> io::Result<()> {
        if std::mem::replace(&mut self.risk, Risk::None) == Risk::None { Ok(()) } else { self.save(folder) }
    }

    pub fn note_restored(&mut self, folder: &Folder) -> io::Result<()> {
        self.is_restoring = false;
        self.save(folder)
    }

    /// Has the next start draw a new life.
    pub fn note_repair(folder: &Folder) -> io::Result<()> {
        let identity = Self::read(folder, fastrand::Rng::new()).map_err(io::Error::other)?;
        Self { risk: Risk::Certain, ..identity }.save(folder)
    }

    fn save(&self, folder: &Folder) -> io::Result<()> {
        let (risk, boot) = match self.risk {
            Risk::None => (0, 0),
            Risk::Unsynced(boot) => (1, boot),
            Risk::Certain => (2, 0),
        };
        let risk = if self.is_restoring { risk | RESTORING } else { risk };
        let StoreId { volume, life } = self.id;
        let body = [&volume.to_be_bytes()[..], &life.to_be_bytes(), &[risk], &boot.to_be_bytes()].concat();
        let file = folder.create(Name::Id)?;
        file.write_at(&sector_file::encode(&body), 0)?;
        file.sync()
    }
}
