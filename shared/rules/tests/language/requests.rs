use headsync_rules::{Effect, HttpEffect};

use crate::support::{get_logs, run_rules};

fn collect_requests(rules: &str, payload: &str) -> Vec<HttpEffect> {
    run_rules(rules, payload)
        .1
        .into_iter()
        .filter_map(|effect| if let Effect::Http(request) = effect { Some(request) } else { None })
        .collect()
}

fn get_header_names(request: &HttpEffect) -> Vec<&str> {
    request.headers.iter().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn forward_preserves_unmodified_body_and_with_builds_a_new_request() {
    let rules = "POST http://a/\n\
                 POST http://a/ WITH {\n  SET $new: ${n}\n  SET X-New: 1\n  SET %lost: 1\n}\n\
                 NULL ${lost}\n\
                 POST http://a/ COPY WITH {\n  SET $more: true\n}\n\
                 POST http://a/ WITH {\n  $n: 2\n}\n\n\
                 SET $n: 5\nPOST http://a/\n\
                 GET http://a/?x=%2f WITH {\n  SET $q: [a b, é/?&]\n}";
    let [plain, built, copy, changed, get] = collect_requests(rules, "{ \"n\": 1 }\n").try_into().unwrap();
    assert_eq!(
        [&plain, &built, &copy, &changed, &get].map(|request| &*request.body),
        ["{ \"n\": 1 }\n", r#"{"new":1}"#, r#"{"n":1,"more":true}"#, r#"{"n":5}"#, ""]
    );
    assert_eq!(
        [&plain, &built, &copy].map(get_header_names),
        [["X-Sig", "Content-Type"], ["X-New", "Content-Type"], ["X-Sig", "Content-Type"]]
    );
    assert_eq!(get.destination.url.query(), Some("x=%2f&q=a+b&q=%C3%A9/?%26"));
}

#[test]
fn untrusted_text_is_percent_encoded_and_untrusted_host_is_flagged() {
    let payload = r#"{"b": "fix/a b?x=1&y#z", "up": "a/../b", "host": "h.example:81", "at": "@evil", "url": "http://10.0.0.2/p?q=1", "path": "/p"}"#;
    for (url, expected) in [
        ("http://a/${b}?b=${b}", Some(("http://a/fix/a%20b%3Fx%3D1%26y%23z?b=fix%2Fa%20b%3Fx%3D1%26y%23z", false))),
        ("${through}", Some(("http://a/?b=fix%2Fa%20b%3Fx%3D1%26y%23z", false))),
        ("${env.BASE}/c", Some(("http://10.0.0.1/a%20b/c", false))),
        ("https::a${path}", Some(("https://a/p", false))),
        ("http://${host}/", Some(("http://h.example:81/", true))),
        ("${url}&r=${at}", Some(("http://10.0.0.2/p?q=1&r=%40evil", true))),
        ("http://a${at}/", None),
        ("http://${up}.example.com/", None),
        ("http://${host}${path}.example.com/", None),
        ("http://${path}/", None),
        ("http://a/${up}", None),
        ("http://a/%zz", None),
        ("HTTP://a/", None),
    ] {
        let requests = collect_requests(&format!("SET %through: http://a/?b=${{b}}\nDELETE {url}"), payload);
        assert_eq!(
            requests.first().map(|request| (request.destination.url.as_str(), request.destination.has_untrusted_host)),
            expected,
            "{url}"
        );
    }
}

#[test]
fn into_captures_without_consuming() {
    let (evaluation, _) = run_rules(
        "GET http://a/json-fail INTO $r\nGET http://a/ INTO %%text\nLOG ${r.n} ${text}\nGET http://a/fail INTO %x\nLOG never",
        "{}",
    );
    assert_eq!((get_logs(&evaluation), evaluation.is_consumed), (vec![r#"1 {"n": 1}"#], false));
}

#[test]
fn failure_is_handled_only_by_a_fallback_that_delivers_the_webhook() {
    for (rules, is_handled) in [
        ("POST http://a/\n\nPOST http://a/fail", false),
        ("POST http://a/fail\n\notherwise LOG it failed", false),
        ("POST http://a/fail\n\notherwise DROP", false),
        ("POST http://a/fail\n\notherwise LOG it failed && DROP", false),
        ("POST http://a/fail\n\notherwise {\n  DROP\n  EXIT\n}", false),
        ("POST http://a/fail\n\notherwise { DRY POST http://b/\n}", false),
        ("POST http://a/fail\n\notherwise { DRY ENQUEUE later\n}\n\nQUEUE later {}", false),
        ("or {\n  POST http://a/fail\n  DROP\n}", false),
        ("nor {\n  POST http://a/fail\n}\nDROP", false),
        ("CASE WHEN POST http://a/fail\nTHEN TRUE ELSE DROP\nESAC", false),
        ("POST http://a/fail\n\notherwise ENQUEUE later\n\nQUEUE later {}", true),
        ("POST http://a/fail\n\notherwise POST http://b/fail", false),
        ("or {\n  POST http://a/fail\n  POST http://b/\n}", true),
        ("nor {\n  POST http://a/fail\n}\nTRIGGER docs", true),
        ("CASE WHEN POST http://a/fail\nTHEN TRUE ELSE DEBOUNCE docs\nESAC", true),
    ] {
        assert_eq!(run_rules(rules, "{}").0.failure.is_none(), is_handled, "{rules}");
    }
}
