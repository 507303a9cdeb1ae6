use headsync_rules::{Rules, StopReason, Webhook};

use crate::support::{get_logs, run_rules};

#[test]
fn exceeded_limit_aborts_the_evaluation_and_is_named() {
    let payload = format!("{{\"list\": {:?}}}", [0; 200]);
    for (rules, expected) in [
        ("CALL a\n\nPROCEDURE a {\n  CALL a\n\n  CALL a\n}", "steps"),
        ("SET %a: x\nFOR n IN $list {\n  SET %a: ${a}${a}\n}", "steps"),
        ("CALL a\n\nPROCEDURE a {{{{{ CALL a\n}}}}}", "nested more than 400"),
        ("FOR n IN $list {\n  POST http://a/\n}", "more than 100 requests"),
    ] {
        let stop_reason = run_rules(rules, &payload).0.stop_reason;
        assert!(
            matches!(&stop_reason, StopReason::Aborted(message) if message.contains(expected)),
            "{rules}: {stop_reason:?}"
        );
    }
    assert_eq!(get_logs(&run_rules("CALL a\n\notherwise LOG out\n\nPROCEDURE a {\n  CALL a\n}", "{}").0), ["out"]);
    for nested_rules in ["{".repeat(100_000), "LOG a && ".repeat(10_000), "CASE WHEN ".repeat(10_000)] {
        assert!(Rules::parse(&nested_rules).unwrap_err().expected.contains("64 levels"));
    }
    let nested_payload = format!("{{\"a\": {}{}}}", "[".repeat(200_000), "]".repeat(200_000));
    assert!(run_rules("$a:contains [[\nDROP", &nested_payload).0.is_consumed);
}

fn get_abort_message(rules: &str, payload: &str) -> String {
    match run_rules(rules, payload).0.stop_reason {
        StopReason::Aborted(message) => message,
        stop_reason => format!("not aborted: {stop_reason:?}"),
    }
}

#[test]
fn value_that_expands_past_a_limit_aborts_the_evaluation() {
    let exponents = format!(r#"{{"list": [{}1]}}"#, "1e999,".repeat(40_000));
    assert_eq!(get_abort_message("SET %copy: ${list}", &exponents), "line 1: the value is larger than 32 MiB");

    let zeros = format!(r#"{{"list": [{}0]}}"#, "0,".repeat(20_000));
    let get_request = "GET http://a/ WITH {\n  SET $item: ${list}\n}";
    assert_eq!(get_abort_message(get_request, &zeros), "line 1: the query of the GET is longer than 64 KiB");
}

#[test]
fn member_limit_counts_an_array_as_its_largest_element() {
    let build_object = |member_count: usize| {
        let members: Vec<_> = (0..member_count).map(|index| format!(r#""{index}": "\":[""#)).collect();
        format!("{{{}}}", members.join(","))
    };
    let parse = |payload: &str| Webhook::new([], payload, None).map(drop).map_err(|error| error.to_string());
    let expected_error = Err("its payload has more than 200000 object members".to_owned());
    let half_limit_object = build_object(100_000);
    assert_eq!(parse(&build_object(200_000)), Ok(()));
    assert_eq!(parse(&build_object(200_001)), expected_error);
    assert_eq!(
        parse(&format!(r#"{{"list": [{half_limit_object}, {half_limit_object}, {half_limit_object}]}}"#)),
        Ok(())
    );
    assert_eq!(parse(&format!(r#"{{"a": {half_limit_object}, "b": [{half_limit_object}]}}"#)), expected_error);
}

#[test]
fn rules_that_compile_past_a_limit_are_rejected() {
    let get_expected = |rules: String| Rules::parse(&rules).map(drop).unwrap_err().expected;
    assert_eq!(get_expected("a:matches b\n".repeat(2001)), "at most 2000 regular expressions in a file");
    let chain = format!("{}LOG {}", "LOG a && ".repeat(60), "${a}".repeat(10_000));
    assert_eq!(get_expected(chain), "at most 500000 literals and macros in a file");
}
