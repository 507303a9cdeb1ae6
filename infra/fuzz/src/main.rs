//! libFuzzer on the parser that `PARSER` names. `infra/fuzz/run` builds and runs it.
#![no_main]

use std::sync::LazyLock;

use headsync_fuzz::{PARSERS, Parser};

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).expect("PARSER names a parser")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (PARSER.run_input)(&String::from_utf8_lossy(bytes));
});
