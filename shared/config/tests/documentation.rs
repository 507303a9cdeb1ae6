//! Checks that `docs/configuration.md` mentions every key that the parser accepts.
#![cfg(test)]

use std::collections::BTreeSet;

use headsync_config::Config;

const REFERENCE: &str = include_str!("../../../docs/configuration.md");

/// Each is a configuration with an unknown key in one table. Tables that have a tag are added by the test.
const PROBES: [&str; 19] = [
    "zzz = 0",
    "github.zzz = 0",
    "github.token.zzz = 0",
    "source = [{ zzz = 0 }]",
    "admin.zzz = 0",
    "call.zzz = 0",
    "router.zzz = 0",
    "inbound.zzz = 0",
    "outbound.zzz = 0",
    "reconcile.zzz = 0",
    "notification = [{ zzz = 0 }]",
    "site = [{ zzz = 0 }]",
    "site = [{ require.zzz = 0 }]",
    "site = [{ freeze = [{ zzz = 0 }] }]",
    "site = [{ preview.zzz = 0 }]",
    "site = [{ retry.zzz = 0 }]",
    "site = [{ limit.zzz = 0 }]",
    "site = [{ report.zzz = 0 }]",
    "site = [{ entity = [{ zzz = 0 }] }]",
];

/// Returns the names that serde lists as valid in its error for the unknown name `zzz` in `text`.
fn get_expected_names(text: &str) -> Vec<String> {
    let message = Config::parse(text).unwrap_err().message;
    let (_, expected) = message.split_once("`zzz`, ").unwrap_or_else(|| panic!("{text}: {message}"));
    expected.split('`').skip(1).step_by(2).map(String::from).collect()
}

/// Returns the keys in the reference's inline code spans, such as `key`, `[table]`, `table.key` and `key = 1`.
fn collect_documented_keys() -> BTreeSet<&'static str> {
    let prose_blocks = REFERENCE.split("```").step_by(2);
    let code_spans = prose_blocks.flat_map(|block| block.split('`').skip(1).step_by(2));
    code_spans.flat_map(|span| span.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')).collect()
}

#[test]
fn every_accepted_key_is_documented() {
    let mut probes = PROBES.map(String::from).to_vec();
    let mut accepted_keys = BTreeSet::new();
    for (table, tag) in [("target", "kind"), ("confirm", "by")] {
        accepted_keys.insert(tag.to_owned());
        for variant in get_expected_names(&format!("site = [{{ {table}.{tag} = 'zzz' }}]")) {
            probes.push(format!("site = [{{ {table} = {{ {tag} = '{variant}', zzz = 0 }} }}]"));
        }
    }
    accepted_keys.extend(probes.iter().flat_map(|probe| get_expected_names(probe)));
    for key in ["shadow", "ssm", "argv", "cancel_superseded"] {
        assert!(accepted_keys.contains(key), "`{key}` was not derived from the parser's errors");
    }

    let documented_keys = collect_documented_keys();
    let missing_keys: Vec<_> = accepted_keys.iter().filter(|key| !documented_keys.contains(key.as_str())).collect();
    assert!(missing_keys.is_empty(), "docs/configuration.md does not mention {missing_keys:?}");
}
