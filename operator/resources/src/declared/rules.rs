//! What makes a topic, a consumer group or a user invalid. The rules are CEL alone: without an API server, the
//! brokers refuse most of the same.

use gantry_protocol::names::{GROUP_BYTES_MAX, TOPIC_BYTES_MAX};
use gantry_protocol::route::QUEUES_MAX;

/// The field that `self` stands for, a rule, and a message that names the fix. `[]` is each item of a list.
pub(crate) type Rule = (&'static str, String, String);

const OVERLAP_SECONDS_MAX: u32 = 7 * 86_400;

pub(crate) const DELAY_UNITS: [&str; 5] = ["ms", "s", "m", "h", "d"];
pub(crate) const WRITE_DELAYS: &str =
    "write each of retryDelays as a whole number with a unit, such as 500ms, 30s, 5m, 2h or 1d";

const NAME_CHARACTER: &str = "[-_|%a-zA-Z0-9]";
const NOT_OF_A_GROUP: &str = "!self.startsWith('%RETRY%') && !self.startsWith('%DLQ%')";
const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

fn rule(path: &'static str, cel: impl Into<String>, message: impl Into<String>) -> Rule {
    (path, cel.into(), message.into())
}

pub(crate) fn of_topics() -> Vec<Rule> {
    let count =
        |owner: &str, field: &str| format!("(has({owner}.{field}) ? {owner}.{field} : {owner}.queuesPerMaster)");
    let (read, write) = (count("self", "readQueues"), count("self", "writeQueues"));
    let in_range = |path: &'static str| {
        rule(
            path,
            format!("self >= 1 && self <= {QUEUES_MAX}"),
            format!("set {path} to a count from 1 to {QUEUES_MAX}"),
        )
    };
    let own = [
        rule(
            "spec.topicName",
            format!("{NOT_OF_A_GROUP} && self != 'TBW102'"),
            "brokers keep TBW102 and the %RETRY% and %DLQ% topics themselves: choose another topicName",
        ),
        in_range("spec.queuesPerMaster"),
        in_range("spec.readQueues"),
        in_range("spec.writeQueues"),
        rule(
            "spec",
            format!("{write} <= {read}"),
            "nobody could read some of the queues that take writes: raise readQueues, or lower writeQueues",
        ),
        rule(
            "spec",
            format!("!self.ordered || !oldSelf.ordered || {write} == {}", count("oldSelf", "writeQueues")),
            "another number of queues moves the keys of an ordered topic: keep it, or set ordered to false first",
        ),
    ];
    [&cluster_ref()[..], &name("spec.topicName", TOPIC_BYTES_MAX), &own].concat()
}

pub(crate) fn of_consumer_groups() -> Vec<Rule> {
    let own = [
        rule("spec.maxRetries", "self >= 0", "set maxRetries to 0 or more"),
        rule("spec.retryDelays.[]", crate::rules::is_amount_in_cel(&DELAY_UNITS), WRITE_DELAYS),
        rule(
            "spec.filters.[].topic",
            format!("self.matches('^{NAME_CHARACTER}{{1,{TOPIC_BYTES_MAX}}}$') && !self.startsWith('%RETRY%')"),
            "set a filter's topic to the name that clients use; retry topics are not filtered",
        ),
        object_name("spec.filters.[].configMapKeyRef.name", "set configMapKeyRef.name to the name of a ConfigMap"),
    ];
    [&cluster_ref()[..], &name("spec.groupName", GROUP_BYTES_MAX), &own].concat()
}

pub(crate) fn of_users() -> Vec<Rule> {
    let pattern = |path: &'static str, bytes_max: usize| {
        rule(
            path,
            format!("self == '*' || self.matches('^{NAME_CHARACTER}{{1,{bytes_max}}}[*]?$')"),
            "write each name in a rule as letters, digits, %, _, - and |, with a * at its end for a prefix",
        )
    };
    let rate = |path: &'static str| rule(path, "self >= 1", format!("set {path} to 1 or more, or remove it"));
    let own = [
        rule(
            "spec.rules.[]",
            "has(self.topics) && size(self.topics) > 0 || has(self.groups) && size(self.groups) > 0",
            "give each rule topics, groups or both",
        ),
        pattern("spec.rules.[].topics.[]", TOPIC_BYTES_MAX),
        pattern("spec.rules.[].groups.[]", GROUP_BYTES_MAX),
        rule(
            "spec.rules.[].topics.[]",
            NOT_OF_A_GROUP,
            "access to retries and dead letters follows from their group: name that in groups",
        ),
        rate("spec.quotas.messagesPerSecond"),
        rate("spec.quotas.bytesPerSecond"),
        object_name("spec.secretName", "set secretName to the name of a Secret, or remove it"),
        rule(
            "spec.keyOverlapSeconds",
            format!("self >= 0 && self <= {OVERLAP_SECONDS_MAX}"),
            format!("set keyOverlapSeconds from 0 to {OVERLAP_SECONDS_MAX}, which is a week"),
        ),
    ];
    [&cluster_ref()[..], &own].concat()
}

fn cluster_ref() -> [Rule; 3] {
    let is_label = format!("self.matches('^{LABEL}$')");
    [
        rule("spec.clusterRef.name", &is_label, "set clusterRef.name to the name of a RocketCluster"),
        rule(
            "spec.clusterRef.namespace",
            is_label,
            "set clusterRef.namespace to the name of a namespace, or remove it",
        ),
        rule(
            "spec.clusterRef",
            "self == oldSelf",
            "clusterRef is immutable: keep it as it was, or create another resource",
        ),
    ]
}

/// The rules of a name that defaults to the resource's own.
fn name(path: &'static str, bytes_max: usize) -> [Rule; 3] {
    let is_valid = |text: &str| format!("{text}.matches('^{NAME_CHARACTER}{{1,{bytes_max}}}$')");
    let effective = |owner: &str| format!("(has({owner}.{path}) ? {owner}.{path} : {owner}.metadata.name)");
    [
        rule(path, is_valid("self"), format!("set {path} to 1 to {bytes_max} letters, digits, %, _, - or |")),
        rule(
            "",
            format!("has(self.{path}) || {}", is_valid("self.metadata.name")),
            format!("metadata.name has a dot or more than {bytes_max} characters: change it, or set {path}"),
        ),
        rule(
            "",
            format!("{} == {}", effective("self"), effective("oldSelf")),
            format!("{path} is immutable: keep it as it was, or create another resource"),
        ),
    ]
}

fn object_name(path: &'static str, message: &str) -> Rule {
    rule(path, format!("self.matches('^{LABEL}([.]{LABEL})*$')"), message)
}
