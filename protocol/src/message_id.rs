//! The offset message id: a broker's address and a position in its log, in upper-case hex.

use std::net::{IpAddr, SocketAddr};

/// Appends the id to `out`: 32 characters, or 56 for an IPv6 host.
#[inline]
pub fn write(store_host: SocketAddr, physical_offset: u64, out: &mut Vec<u8>) {
    match store_host.ip() {
        IpAddr::V4(ip) => put_hex(ip.octets(), out),
        IpAddr::V6(ip) => put_hex(ip.octets(), out),
    }
    put_hex(u32::from(store_host.port()).to_be_bytes(), out);
    put_hex(physical_offset.to_be_bytes(), out);
}

pub fn text(store_host: SocketAddr, physical_offset: u64) -> String {
    let mut id = Vec::new();
    write(store_host, physical_offset, &mut id);
    String::from_utf8(id).expect("hex digits are text")
}

/// The position in an id.
pub fn position(id: &str) -> Option<u64> {
    let is_id = matches!(id.len(), 32 | 56) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| u64::from_str_radix(&id[id.len() - 16..], 16).ok())?
}

#[inline]
fn put_hex<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) {
    // Arithmetic, where a table would keep the compiler from doing all digits at once.
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'A' - 10 };
    out.extend_from_slice(bytes.map(|byte| [digit(byte >> 4), digit(byte & 0xF)]).as_flattened());
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_id_is_address_port_and_position() {
        let id = super::text("127.0.0.1:10911".parse().unwrap(), 0x1_0000_00AB);
        assert_eq!(id, "7F00000100002A9F00000001000000AB");
        assert_eq!(super::position("7F00000100002A9F00000001000000AB"), Some(0x1_0000_00AB));
        assert_eq!(super::position("7F00000100002A9F+0000001000000AB"), None);
    }
}
