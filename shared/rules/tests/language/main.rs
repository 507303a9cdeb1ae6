#![cfg(test)]

mod errors;
mod limits;
mod requests;
mod support;

use headsync_rules::{Effect, Rules, Webhook};
use serde_json::Value;

use crate::support::{evaluate_rules, get_logs, run_rules};

const CASES: &str = include_str!("cases.jsonl");

#[test]
fn every_conformance_case_passes() {
    for case in CASES.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let name = &case["name"];
        let expected = &case["expect"];
        let parsed = Rules::parse(case["rules"].as_str().unwrap());
        assert_eq!(parsed.is_err(), expected["parse_error"] == true, "{name}: {parsed:?}");
        let Ok(rules) = parsed else { continue };
        let headers = case["headers"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().unwrap().into()));
        let (evaluation, _) =
            evaluate_rules(&rules, &Webhook::new(headers, &case["payload"].to_string(), None).unwrap(), &case["env"]);
        assert_eq!(
            serde_json::json!({ "log": get_logs(&evaluation), "consumed": evaluation.is_consumed }),
            *expected,
            "{name}"
        );
    }
}

#[test]
fn values_preserve_their_source_text() {
    let payload = r#"{"z": 1e3, "id": 12345678901234567890123, "o": { "b" : [1.50, "a b"], "a": "\u00e9" }, "q": "x\", \"admin\": \"y"}"#;
    for (rules, expected) in [
        (
            "LOG ${z} ${id} ${o.a}\nLOG ${o}",
            &["1e3 12345678901234567890123 é", r#"{"b":[1.50,"a b"],"a":"\u00e9"}"#][..],
        ),
        (
            "SET %a:number -1.5e-3\nSET %b:number 12E2\nSET %c: ${id}\nSET %d: -0.0\nLOG ${a} ${b} ${c} ${d}",
            &["-0.0015 1200 12345678901234567890123 0"],
        ),
        ("SET %a: [red, 'dark \"blue\"', {k: 010}]\nLOG ${a}", &[r#"["red","dark \"blue\"",{"k":10}]"#]),
        ("SET %a: {\"title\": \"${q}\"}\nNULL ${a.admin}\nLOG ${a.title}", &[r#"x", "admin": "y"#]),
        ("SET $z.a: 1\nLOG never\n\nSET %a:array {}\nLOG never\n\nLOG ${z}", &["1e3"]),
        ("FOR key, value IN $o {\n  LOG ${key}\n}\nFOR key,value IN $o.b {\n  DROP\n}\nLOG never", &["b", "a"]),
        ("X-Sig:endswith bc\nX-Sig:matches ^a\\w+$\nNOT $id:matches ^\\d$\nLOG all", &["all"]),
        ("NULL ${env.AWS_SECRET_ACCESS_KEY}\nLOG hidden", &["hidden"]),
        ("LOG\n  on the next line && LOG chained && DROP", &["on the next line LOG chained && DROP", "chained DROP"]),
    ] {
        assert_eq!(get_logs(&run_rules(rules, payload).0), expected, "{rules}");
    }
}

#[test]
fn syntax_error_shows_line_caret_and_expected_token() {
    let get_error = |rules| Rules::parse(rules).unwrap_err().to_string();
    assert_eq!(
        get_error("# first\r\n\r\n  LOG é $5"),
        "line 3: expected a macro such as ${name}; for a literal dollar sign, write \\$\n  LOG é $5\n        ^"
    );
    for (rules, expected) in [
        ("POST http://a/ now", "expected INTO, WITH, COPY or the end"),
        ("or {\n  TRUE\n\n  TRUE\n}", "line 3: expected `}`"),
        ("CASE WHEN TRUE THEN DRY", "expected ESAC"),
        ("LOG\n\nDROP", "line 1: expected text"),
        ("DROP\n\nQUEUE default {}", "top-level clauses are the queue"),
        ("QUEUE a RETENTION 1 DAYS OR 2 DAYS {}", "at most one count"),
        ("QUEUE ../a {}", "a name of up to 100"),
        ("$a:matches (", "a regular expression"),
    ] {
        assert!(get_error(rules).contains(expected), "{}", get_error(rules));
    }
}

#[test]
fn retention_applies_count_and_age_bounds() {
    for (policy, expected) in [
        ("5 2 DAYS", [true, false, false]),
        ("2 days or last 5", [true; 3]),
        ("5", [true, false, true]),
        ("2 DAYS", [true, true, false]),
    ] {
        let retention = Rules::parse(&format!("QUEUE q RETENTION {policy} {{}}")).unwrap().get_retention("q").unwrap();
        let should_retain =
            |(newer_count, hours)| retention.should_retain(newer_count, std::time::Duration::from_hours(hours));
        assert_eq!([(4, 47), (5, 47), (4, 48)].map(should_retain), expected, "{policy}");
    }
}

#[test]
fn spool_parser_accepts_bom_and_crlf_and_reports_malformed_files() {
    let file = "/hook\n\ncontent-type: Application/JSON; charset=utf-8\nContent-Length: 8\nX-A: b:c \n\n{\"a\": 1}";
    for contents in [file.to_owned(), format!("\u{feff}{}\r\n", file.replace('\n', "\r\n"))] {
        let (evaluation, effects) = evaluate_rules(
            &Rules::parse("LOG ${x-a}\nPOST http://a/").unwrap(),
            &Webhook::from_spool(&contents).unwrap(),
            &Value::Null,
        );
        assert!(
            get_logs(&evaluation) == ["b:c"]
                && matches!(&effects[..], [Effect::Http(request)] if *request.body == *"{\"a\": 1}")
        );
    }
    for (original, replacement, expected) in [
        ("/hook\n\n", "", "has its URI"),
        ("X-A:", "X A", "line 5"),
        ("JSON", "xml", "Content-Type"),
        ("{\"a\": 1}", "[]", "not a JSON object"),
        ("1}", "", "malformed"),
    ] {
        assert!(
            Webhook::from_spool(&file.replace(original, replacement)).unwrap_err().to_string().contains(expected),
            "{expected}"
        );
    }
}

#[test]
fn syntax_error_names_an_invisible_or_typographic_character() {
    for (rules, expected) in [
        ("POST\u{a0}http://a/", "expected a test or an action; column 5 has a no-break space (U+00A0)"),
        ("DROP\n\notherwise\u{a0}DROP", "column 10 has a no-break space (U+00A0)"),
        ("$action:\u{a0}opened", "column 9 has a no-break space (U+00A0)"),
        ("$action: \u{a0}opened", "column 10 has a no-break space (U+00A0)"),
        ("$action: opened\u{200b}", "column 16 has a zero-width space (U+200B)"),
        ("TRIGGER docs\u{a0}entry", "column 13 has a no-break space (U+00A0)"),
        ("POST http://a/\u{200e}", "column 15 has a text direction mark (U+200E)"),
        ("DROP\n\u{feff}DROP", "line 2: expected a test or an action; column 1 has a byte-order mark (U+FEFF)"),
        ("\u{201c}X-Event\u{201d}: push", "column 1 has a curly quote (U+201C)"),
        ("X\u{2013}Event: push", "column 2 has an en dash (U+2013)"),
        ("$action\u{ff1a} opened", "column 8 has a full-width character (U+FF1A)"),
        ("DROP\0", "column 5 has a control character (U+0000)"),
        ("$caf\u{e9}: open", "column 5 has a non-ASCII character (U+00E9)"),
    ] {
        let message = Rules::parse(rules).map(drop).unwrap_err().to_string();
        assert!(message.contains(expected), "{rules:?}: {message}");
    }
}

#[test]
fn typographic_characters_are_valid_in_text() {
    let text = "\u{201c}a\u{a0}b\u{201d} \u{1f468}\u{200d}\u{1f4bb}";
    let rules = format!("\u{a0}\u{a0}$title: {text}\u{a0}\nLOG {text}");
    assert_eq!(get_logs(&run_rules(&rules, &serde_json::json!({ "title": text }).to_string()).0), [text]);
}

#[test]
fn for_visits_each_element_regardless_of_whitespace() {
    let payload = "{\"empty\": [ ], \"list\": [ 1 ,\n\"],\" , [2, []],{\"a\": null},true,-1e3]}";
    let rules = "FOR item IN $empty {\n  LOG never\n}\nFOR item IN $list {\n  LOG ${item}\n}";
    assert_eq!(get_logs(&run_rules(rules, payload).0), ["1", "],", "[2,[]]", r#"{"a":null}"#, "true", "-1e3"]);
}
