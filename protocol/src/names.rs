//! The rules for topic and group names, and the names that clients know by convention.

use crate::command::Refused;

/// The topic whose route producers borrow for one that does not exist yet.
pub const AUTO_CREATE_TOPIC: &str = "TBW102";
/// The group under which tools read. It always exists.
pub const TOOLS_GROUP: &str = "TOOLS_CONSUMER";
/// Put before a group's name, gives the topic that holds its retries.
pub const RETRY_PREFIX: &str = "%RETRY%";
/// Put before a group's name, gives the topic that holds the messages that it gave up on.
pub const DEAD_LETTER_PREFIX: &str = "%DLQ%";
/// Put after a cluster's name, gives the topic by which a reply finds a broker.
pub const REPLY_TOPIC_SUFFIX: &str = "_REPLY_TOPIC";
/// Where clients send their traces, unless told otherwise.
pub const TRACE_TOPIC: &str = "RMQ_SYS_TRACE_TOPIC";
/// Every broker of Apache's registers this topic, and none of Gantry's does, so its route tells them apart.
pub const APACHE_ONLY_TOPIC: &str = "SELF_TEST_TOPIC";

pub const TOPIC_BYTES_MAX: usize = 127;
pub const GROUP_TOPIC_BYTES_MAX: usize = 255;
/// With a longer name, its retries would be stored in a form that only recent Java clients read.
pub const GROUP_BYTES_MAX: usize = TOPIC_BYTES_MAX - RETRY_PREFIX.len();
const CLIENT_ID_BYTES_MAX: usize = 1024;

/// The group whose retries or dead letters `topic` holds.
#[inline]
pub fn group_of(topic: &str) -> Option<&str> {
    topic.strip_prefix(RETRY_PREFIX).or_else(|| topic.strip_prefix(DEAD_LETTER_PREFIX))
}

/// Whether the topic holds a group's retries or dead letters.
pub fn is_of_group(topic: &str) -> bool {
    group_of(topic).is_some()
}

/// The topics that a broker lists without being asked to, which tools tell from those of applications.
pub fn system_topics(cluster: &str, broker_name: &str) -> [String; 5] {
    [cluster, broker_name, &format!("{cluster}{REPLY_TOPIC_SUFFIX}"), AUTO_CREATE_TOPIC, TRACE_TOPIC].map(str::to_owned)
}

pub fn check_topic(name: &str) -> Result<(), Refused> {
    check("topic", name, if is_of_group(name) { GROUP_TOPIC_BYTES_MAX } else { TOPIC_BYTES_MAX })
}

pub fn check_group(name: &str) -> Result<(), Refused> {
    check("group", name, GROUP_BYTES_MAX)
}

pub fn check_client_id(id: &str) -> Result<(), Refused> {
    if id.len() > CLIENT_ID_BYTES_MAX {
        return Err(Refused::invalid(format!("a client id has at most {CLIENT_ID_BYTES_MAX} bytes")));
    }
    Ok(())
}

fn check(kind: &str, name: &str, bytes_max: usize) -> Result<(), Refused> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"%_-|".contains(&byte);
    if (1..=bytes_max).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    let shown: String = name.chars().take(bytes_max + 1).collect();
    Err(Refused::invalid(format!("{shown:?} is not a {kind} name: use 1 to {bytes_max} letters, digits, %, _, - or |")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topic_names() {
        for good in ["a", "ns%Order_v2-x|y", &"t".repeat(127), &format!("%RETRY%{}", "g".repeat(248))] {
            assert_eq!(check_topic(good), Ok(()));
        }
        for bad in ["", "a/b", "a.b", "a b", "a\0", "订单", &"t".repeat(128)] {
            assert!(check_topic(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn the_longest_group_has_a_valid_retry_topic() {
        let group = "g".repeat(120);
        assert_eq!(check_group(&group).and(check_topic(&format!("{RETRY_PREFIX}{group}"))), Ok(()));
        assert!(check_group(&format!("{group}g")).is_err());
    }
}
