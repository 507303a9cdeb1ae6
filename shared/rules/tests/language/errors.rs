//! Snapshots of the user-facing messages.

use headsync_rules::{OutputLine, Rules, StopReason, Webhook};

use crate::support::run_rules;

/// Lists each input, followed by its message.
fn format_messages(inputs: &[&str], get_message: impl Fn(&str) -> String) -> String {
    inputs.iter().map(|input| format!("{input:?}\n{}\n", get_message(input))).collect::<Vec<_>>().join("\n")
}

#[test]
fn syntax_errors_match_snapshot() {
    let sources = [
        "",
        "DROP\n}",
        "{\n}",
        "{ TRUE",
        "or TRUE",
        "DROP now",
        "POST",
        "POST http://a/   now",
        "POST\u{a0}http://a/",
        "CASE WHEN TRUE THEN DRY",
        "TRUE\n\notherwise DRY\nDROP",
        "FOR item OF $list {}",
        "FOR item IN list {}",
        "FOR item IN $list{}",
        "SET %a:text 1",
        "LOG a && TRUE",
        "LOG costs $5",
        r"LOG \n",
        "NOT DROP",
        "$a b",
        "$a.: b",
        "$a:equals b",
        "$a:is list",
        "$a:matches (",
        "$a: b\u{200b}",
        "QUEUE ../a {}",
        "QUEUE a RETENTION long {}",
        "QUEUE a RETENTION 1 DAYS OR 2 DAYS {}",
        "{ QUEUE a {}\n}",
        "DROP\n\nQUEUE default {}",
        "QUEUE default {}\n\nDROP",
    ];
    insta::assert_snapshot!(format_messages(&sources, |source| Rules::parse(source).unwrap_err().to_string()));
}

#[test]
fn evaluation_warnings_and_abort_messages_match_snapshot() {
    let sources = [
        "LOG ${absent}",
        "TRIGGER ${site} ${env.ID}",
        "CALL absent",
        "CALL a\n\nPROCEDURE a {\n  CALL a\n}",
        "CALL a\n\nPROCEDURE a {{{{{ CALL a\n}}}}}",
        "ENQUEUE absent",
        "POST ftp://a/",
        "POST http://a/%zz",
        "POST http://a:port/",
        "POST http://a/${path}",
        "POST http://${path}.example/",
        "POST http://a/fail",
    ];
    let output = format_messages(&sources, |source| {
        let (evaluation, _) = run_rules(source, r#"{"path": "a/../b"}"#);
        let mut messages = Vec::new();
        for line in evaluation.output {
            if let OutputLine::Warning(message) = line {
                messages.push(format!("warning: {message}"));
            }
        }
        if let StopReason::Aborted(message) = evaluation.stop_reason {
            messages.push(format!("aborted: {message}"));
        }
        messages.join("\n")
    });
    insta::assert_snapshot!(output);
}

#[test]
fn spool_file_errors_match_snapshot() {
    let files = [
        "{}",
        "/hook\n\nnot a header\n\n{}",
        "/hook\n\nContent-Type: text/plain\n\n{}",
        "/hook\n\nContent-Type: application/json\n\n[]",
        "/hook\n\nContent-Type: application/json\n\n{",
    ];
    insta::assert_snapshot!(format_messages(&files, |file| Webhook::from_spool(file).unwrap_err().to_string()));
}
