//! A message as the log stores it and as pull replies carry it.
//!
//! ```text
//!  0 size u32        4 magic u32         8 body CRC u32       12 queue id u32     16 flag i32
//! 20 queue offset u64                   28 physical offset u64                    36 system flag u32
//! 40 born time u64  48 born host        56 store time u64     64 store host
//! 72 reconsume times u32                76 prepared offset u64
//! 84 body (u32 length), topic (u8 length; u16 under the long-topic magic), properties (u16 length)
//! ```
//!
//! A host is an IPv4 address and a four-byte port. An IPv6 one is 12 bytes longer and sets a system flag.

use std::net::{IpAddr, SocketAddr};

use crate::cursor::Cursor;
use crate::message_id;

/// Opens a record whose topic is at most 127 bytes long.
pub const MAGIC: u32 = 0xDAA3_20A7;
/// Opens a record with a longer topic. Only Java clients from 5.1 on read these.
pub const MAGIC_LONG_TOPIC: u32 = 0xDAA3_20AB;
/// Clients read the length of the properties as a signed 16-bit number.
pub const PROPERTIES_BYTES_MAX: usize = i16::MAX as usize;

const SHORT_TOPIC_BYTES_MAX: usize = i8::MAX as usize;
const FIXED_BYTES: usize = 91;

/// The bits of [`Message::sys_flag`].
pub mod sys_flag {
    /// The producer compressed the body.
    pub const COMPRESSED: u32 = 0x1;
    /// The state of a transaction; zero outside one.
    pub const TRANSACTION: u32 = 0xC;
    pub const TRANSACTION_PREPARED: u32 = 0x4;
    pub const TRANSACTION_COMMIT: u32 = 0x8;
    pub const TRANSACTION_ROLLBACK: u32 = 0xC;
    /// The bits that a producer decides: compression and multi-tag. The broker sets the others.
    pub const OF_PRODUCER: u32 = COMPRESSED | 0x2 | CODEC;
    /// The compression codec: 0 or 0x300 zlib, 0x100 LZ4, 0x200 Zstandard.
    pub const CODEC: u32 = 0x700;
    /// Gantry's own: a timer or a half message, which waits outside its queue.
    pub const HELD: u32 = 1 << 30;
    pub(super) const BORN_HOST_V6: u32 = 0x10;
    pub(super) const STORE_HOST_V6: u32 = 0x20;
}

/// RocketMQ's checksum of a body: CRC-32 with the top bit cleared.
pub fn body_crc(body: &[u8]) -> u32 {
    crc32fast::hash(body) & 0x7FFF_FFFF
}

/// What a producer and the receiving broker know of a message before it has a place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub topic: &'a str,
    pub queue_id: u32,
    /// The application's own value.
    pub flag: i32,
    pub sys_flag: u32,
    pub born_ms: u64,
    pub born_host: SocketAddr,
    pub store_host: SocketAddr,
    pub reconsume_times: u32,
    pub body: &'a [u8],
    /// [`body_crc`] of the body.
    pub body_crc: u32,
    /// In the form of [`crate::properties`], at most [`PROPERTIES_BYTES_MAX`] long.
    pub properties: &'a [u8],
}

/// Where and when the log took a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub queue_offset: u64,
    pub physical_offset: u64,
    pub store_ms: u64,
}

impl Message<'_> {
    /// How many bytes [`Self::encode`] appends.
    #[inline]
    pub fn size(&self) -> usize {
        let wide_hosts = usize::from(self.born_host.is_ipv6()) + usize::from(self.store_host.is_ipv6());
        let long_topic = usize::from(self.topic.len() > SHORT_TOPIC_BYTES_MAX);
        FIXED_BYTES + 12 * wide_hosts + long_topic + self.body.len() + self.topic.len() + self.properties.len()
    }

    /// Appends the record to `out`.
    pub fn encode(&self, placement: Placement, out: &mut Vec<u8>) {
        self.encode_with_origin(placement, 0, out);
    }

    /// Appends a record whose prepared offset is `origin`: the physical offset of the one that it is a copy of.
    pub fn encode_with_origin(&self, placement: Placement, origin: u64, out: &mut Vec<u8>) {
        assert!(self.properties.len() <= PROPERTIES_BYTES_MAX);
        let size = self.size();
        let long_topic = self.topic.len() > SHORT_TOPIC_BYTES_MAX;
        let sys_flag = self.sys_flag & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6)
            | if self.born_host.is_ipv6() { sys_flag::BORN_HOST_V6 } else { 0 }
            | if self.store_host.is_ipv6() { sys_flag::STORE_HOST_V6 } else { 0 };
        out.reserve(size);
        out.extend_from_slice(&(size as u32).to_be_bytes());
        out.extend_from_slice(&if long_topic { MAGIC_LONG_TOPIC } else { MAGIC }.to_be_bytes());
        out.extend_from_slice(&self.body_crc.to_be_bytes());
        out.extend_from_slice(&self.queue_id.to_be_bytes());
        out.extend_from_slice(&self.flag.to_be_bytes());
        out.extend_from_slice(&placement.queue_offset.to_be_bytes());
        out.extend_from_slice(&placement.physical_offset.to_be_bytes());
        out.extend_from_slice(&sys_flag.to_be_bytes());
        out.extend_from_slice(&self.born_ms.to_be_bytes());
        put_host(self.born_host, out);
        out.extend_from_slice(&placement.store_ms.to_be_bytes());
        put_host(self.store_host, out);
        out.extend_from_slice(&self.reconsume_times.to_be_bytes());
        out.extend_from_slice(&origin.to_be_bytes());
        out.extend_from_slice(&(self.body.len() as u32).to_be_bytes());
        out.extend_from_slice(self.body);
        if long_topic {
            out.extend_from_slice(&(self.topic.len() as u16).to_be_bytes());
        } else {
            out.push(self.topic.len() as u8);
        }
        out.extend_from_slice(self.topic.as_bytes());
        out.extend_from_slice(&(self.properties.len() as u16).to_be_bytes());
        out.extend_from_slice(self.properties);
    }
}

#[inline]
fn put_host(host: SocketAddr, out: &mut Vec<u8>) {
    match host.ip() {
        IpAddr::V4(ip) => out.extend_from_slice(&ip.octets()),
        IpAddr::V6(ip) => out.extend_from_slice(&ip.octets()),
    }
    out.extend_from_slice(&u32::from(host.port()).to_be_bytes());
}

fn read_host(cursor: &mut Cursor<'_>, wide: bool) -> Option<SocketAddr> {
    let ip = if wide { IpAddr::from(cursor.array::<16>()?) } else { IpAddr::from(cursor.array::<4>()?) };
    Some(SocketAddr::new(ip, cursor.u32()?.try_into().ok()?))
}

/// The bytes are not a whole, well-formed message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed message record")]
pub struct MalformedRecord;

/// A stored message, borrowed from the bytes that hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub message: Message<'a>,
    pub placement: Placement,
}

impl<'a> Record<'a> {
    pub fn offset_id(&self) -> String {
        message_id::text(self.message.store_host, self.placement.physical_offset)
    }

    /// Reads the record that `bytes` starts with. It is `message.size()` bytes long.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, MalformedRecord> {
        Self::parse_with_origin(bytes).map(|(record, _)| record)
    }

    /// Also gives the prepared offset, which is zero unless the record is a copy.
    pub fn parse_with_origin(bytes: &'a [u8]) -> Result<(Self, u64), MalformedRecord> {
        Self::read(&mut Cursor(bytes)).ok_or(MalformedRecord)
    }

    /// Whether this is a timer or a half message as it was taken in, which no queue shows. Its queue offset is then a
    /// time: when it is due, or first checked.
    pub fn is_held(&self) -> bool {
        self.message.sys_flag & sys_flag::HELD != 0
    }

    /// Reads records that lie back to back, and ends after the first malformed one.
    pub fn parse_all(mut bytes: &'a [u8]) -> impl Iterator<Item = Result<Self, MalformedRecord>> {
        std::iter::from_fn(move || {
            let record = (!bytes.is_empty()).then(|| Self::parse(bytes))?;
            bytes = record.map_or(&[], |record| &bytes[record.message.size()..]);
            Some(record)
        })
    }

    fn read(cursor: &mut Cursor<'a>) -> Option<(Self, u64)> {
        let (size, magic) = (cursor.u32()?, cursor.u32()?);
        let (body_crc, queue_id, flag) = (cursor.u32()?, cursor.u32()?, cursor.i32()?);
        let (queue_offset, physical_offset, sys_flag) = (cursor.u64()?, cursor.u64()?, cursor.u32()?);
        let (born_ms, born_host) = (cursor.u64()?, read_host(cursor, sys_flag & sys_flag::BORN_HOST_V6 != 0)?);
        let (store_ms, store_host) = (cursor.u64()?, read_host(cursor, sys_flag & sys_flag::STORE_HOST_V6 != 0)?);
        let (reconsume_times, origin) = (cursor.u32()?, cursor.u64()?);
        let body = cursor.long_bytes()?;
        let topic = match magic {
            MAGIC => {
                cursor.u8().and_then(|count| cursor.bytes(count.into())).filter(|t| t.len() <= SHORT_TOPIC_BYTES_MAX)
            }
            MAGIC_LONG_TOPIC => cursor.short_bytes().filter(|t| t.len() > SHORT_TOPIC_BYTES_MAX),
            _ => None,
        };
        let topic = str::from_utf8(topic?).ok()?;
        let properties = cursor.short_bytes().filter(|properties| properties.len() <= PROPERTIES_BYTES_MAX)?;
        let message = Message {
            topic,
            queue_id,
            flag,
            sys_flag,
            born_ms,
            born_host,
            store_host,
            reconsume_times,
            body,
            body_crc,
            properties,
        };
        let placement = Placement { queue_offset, physical_offset, store_ms };
        (message.size() == size as usize).then_some((Self { message, placement }, origin))
    }
}
