//! The connection to the master over which one client's requests are relayed.
//!
//! Frames pass as they came, so the master checks the client's own signature, and sees its language and version.

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use gantry_protocol::code::request;
use gantry_protocol::{Command, Dialer, Encoding, Envelope, FrameReader, Kind, ReadHalf, Stream, WriteHalf};
use gantry_service::Descriptor;
use tokio::io::AsyncWriteExt;
use tracing::debug;

use super::UNSENT_BYTES_MAX;

pub struct Upstream {
    pub master: Arc<str>,
    pub input: FrameReader,
    unsent: Vec<u8>,
    link: Link,
    _descriptor: Option<Descriptor>,
}

enum Link {
    Dialling(BoxFuture<'static, io::Result<Stream>>),
    Open(ReadHalf, WriteHalf),
    Lost,
}

impl Upstream {
    /// `hops` counts the members that the client's requests pass through, this one included. With no
    /// `descriptor` it is lost from the start, and so the client is sent to find the master itself.
    pub fn dial(master: Arc<str>, dialer: Dialer, hops: u8, descriptor: Option<Descriptor>) -> Self {
        let mut unsent = Vec::new();
        let envelope = Envelope { encoding: Encoding::Json, kind: Kind::OneWay, opaque: 0 };
        Command::new(request::RELAYING).with("hops", hops).encode(envelope, &mut unsent);
        let address = master.clone();
        let link = match descriptor {
            Some(_) => Link::Dialling(Box::pin(async move { dialer.stream(&address).await })),
            None => Link::Lost,
        };
        Self { master, input: FrameReader::default(), unsent, link, _descriptor: descriptor }
    }

    pub fn forward(&mut self, frame: &[u8]) {
        self.unsent.extend_from_slice(frame);
    }

    pub fn has_room(&self) -> bool {
        self.unsent.len() < UNSENT_BYTES_MAX
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty() || self.is_lost()
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.link, Link::Lost)
    }

    pub fn held_bytes(&self) -> usize {
        self.input.capacity() + self.unsent.capacity()
    }

    /// Connects, writes or reads once. Safe to cancel.
    pub async fn progress(&mut self, may_read: bool) {
        if let Err(error) = self.try_progress(may_read).await {
            debug!(master = &*self.master, %error, "cannot relay a client's requests");
            (self.link, self.unsent) = (Link::Lost, Vec::new());
        }
    }

    async fn try_progress(&mut self, may_read: bool) -> io::Result<()> {
        match &mut self.link {
            Link::Dialling(stream) => {
                let (reading, writing) = stream.await?.into_split();
                self.link = Link::Open(reading, writing);
            }
            Link::Open(reading, writing) => tokio::select! {
                count = writing.write(&self.unsent), if !self.unsent.is_empty() => drop(self.unsent.drain(..count?)),
                is_open = self.input.fill(reading), if may_read => if !is_open? {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                },
                else => std::future::pending().await,
            },
            Link::Lost => std::future::pending().await,
        }
        Ok(())
    }
}
