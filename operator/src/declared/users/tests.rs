use k8s_openapi::ByteString;

use super::*;
use crate::declared::fixtures::{at, cluster, master, resource};
use gantry_resources::applying::Master;

const GIVEN: &str = "secretName: own, rules: [{topics: [t], actions: [Publish]}]";

fn key(access_key: &str) -> Result<Credentials, Verdict> {
    Ok(Credentials::new(access_key, "a secret"))
}

fn holding(name: &str, users: &[(&str, &str)]) -> Master<Users> {
    let user = |&(name, owner): &(&str, &str)| {
        (name.into(), User { name: name.into(), owner: owner.into(), ..User::default() })
    };
    master(name, users.iter().map(user).collect())
}

fn users(paths: &[&str]) -> Vec<Arc<RocketUser>> {
    paths.iter().map(|path| Arc::new(resource(path, 0, GIVEN))).collect()
}

#[test]
fn an_access_key_stays_with_whoever_has_it_on_any_master() {
    let seen = [holding("a", &[]), holding("b", &[("by-hand", ""), ("held", "RocketUser/pay/pay/newer")])];
    for (asked, expected) in [("by-hand", [false, false]), ("held", [false, true]), ("free", [true, false])] {
        let plans = plan::plans(&users(&["shop/older", "pay/newer"]), vec![key(asked), key(asked)], &seen, at(0));
        for (plan, gets_it) in plans.iter().zip(expected) {
            assert!(plan.masters.iter().all(|(_, put, _)| put.is_some() == gets_it), "{asked}");
            assert_eq!(plan.troubles.contains(&plan::taken()), !gets_it, "{asked}");
        }
    }
}

#[test]
fn only_the_users_of_resources_that_no_longer_count_are_revoked() {
    let seen = [holding(
        "a",
        &[("by-hand", ""), ("tool", "other"), ("k", "RocketUser/shop/shop/u"), ("x", "RocketUser/gone")],
    )];
    let revoked = Step::Delete { name: "x".into(), owner: "RocketUser/gone".into() };
    assert_eq!(plan::revocations(&users(&["shop/u"]), &[].into(), &seen), [("a", revoked)]);
    assert_eq!(plan::plans(&users(&["shop/u"]), vec![key("x")], &seen, at(0))[0].troubles, []);
}

#[test]
fn a_former_access_key_gets_the_new_rules_and_ends_only_once_it_is_replaced() {
    let mut seen = [holding("a", &[("old", "RocketUser/shop/shop/u")])];
    let former = |seen: &[Master<Users>], second| {
        let mut plans = plan::plans(&users(&["shop/u"]), vec![key("new")], seen, at(second));
        plans[0].masters[0].2.pop().unwrap()
    };
    let plan::Former { replaced: Some(Step::Put(ending)), kept: Some(Step::Put(staying)) } = former(&seen, 0) else {
        panic!()
    };
    assert_eq!((staying.user.expires_ms, staying.user.rules.len(), staying.secret), (None, 1, None));
    assert_eq!(ending.user.expires_ms, Some(at(600).as_millisecond().unsigned_abs()));

    seen[0].has = Ok([("old".into(), ending.user)].into());
    assert_eq!(former(&seen, 599).replaced, None);
    assert!(matches!(former(&seen, 600).replaced, Some(Step::Delete { .. })));
}

fn secret(access_key: &str, secret_key: &str) -> Secret {
    let entries = [("ACCESS_KEY", access_key), ("SECRET_KEY", secret_key)].into_iter().filter(|(_, it)| !it.is_empty());
    Secret {
        data: Some(entries.map(|(name, it)| (name.into(), ByteString(it.into()))).collect()),
        ..Default::default()
    }
}

#[test]
fn a_given_secret_is_checked_and_its_values_are_never_repeated() {
    let user: RocketUser = resource("pay/u", 0, GIVEN);
    for (access_key, secret_key, expected) in [
        ("hush-app", "hush-hush", None),
        ("pay/u", "hush-hush", None),
        ("shop/hush", "hush-hush", Some("has a slash")),
        ("hush app", "hush-hush", Some("no spaces")),
        ("hush-app", "hush-hush\n", Some("line break")),
        ("hush-app", "\u{feff}hush-hush", Some("byte order mark")),
        ("hush-app", "hush", Some("6 to 256 bytes")),
        ("hush-app", "", Some("SECRET_KEY is missing")),
    ] {
        match (secret::source(&user, Some(&secret(access_key, secret_key)), &Default::default()), expected) {
            (Ok(source), None) => assert!(source.write.is_none()),
            (Err(Verdict { message, .. }), Some(part)) => {
                assert!(message.contains(part) && !message.contains("hush"), "{message}")
            }
            _ => panic!("{access_key:?} {secret_key:?}"),
        }
    }
}

#[test]
fn a_generated_secret_keeps_its_key_and_never_replaces_another() {
    let user: RocketUser = resource("pay/u", 0, "");
    let [early, shared] = [None, Some(b"CA".into())].map(|trusted| secret::shared_entries(&cluster(""), trusted));
    assert_eq!(secret::source(&user, None, &early).err().unwrap().reason, "ClusterStarting");
    let source = |found| secret::source(&user, found, &shared);
    let Ok(Source { credentials, write: Some(made) }) = source(None) else { panic!() };
    assert_eq!(made.data.as_ref().unwrap()["NAMESRV_ADDR"].0, b"shop-namesrv.shop.svc:9876");
    assert_eq!(made.data.as_ref().unwrap()["GRPC_ENDPOINT"].0, b"shop-grpc.shop.svc:8081");
    assert!(source(Some(&made)).is_ok_and(|again| again.write.is_none() && again.credentials == credentials));

    let mut edited = made.clone();
    edited.data.as_mut().unwrap().insert("ACCESS_KEY".into(), ByteString("admin".into()));
    assert!(source(Some(&edited)).is_ok_and(|repair| repair.write.as_ref() == Some(&made)));
    assert_eq!(source(Some(&secret("app", "hush-hush"))).err().unwrap().reason, "SecretTaken");
}

#[test]
fn a_namespace_that_cannot_be_read_keeps_its_users_and_no_others() {
    let seen = [holding("a", &[("unseen", "RocketUser/pay/1"), ("deleted", "RocketUser/shop/2")])];
    let revoked = Step::Delete { name: "deleted".into(), owner: "RocketUser/shop/2".into() };
    assert_eq!(plan::revocations(&[], &["pay".into()].into(), &seen), [("a", revoked)]);
}
